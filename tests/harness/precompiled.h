// Precompiled and put before every test file, which would otherwise spend 40% of its compile time
// on these. Files still include what they use: ./dev lint reads them without this.
#include <algorithm>
#include <atomic>
#include <functional>
#include <glib.h>
#include <gtest/gtest.h>
#include <list>
#include <mutex>
#include <random>
#include <thread>
