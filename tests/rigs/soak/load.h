// Every kind of call at once, on names that are fought over and on names that never come again.
#ifndef TEST_SOAK_LOAD_H
#define TEST_SOAK_LOAD_H

#include "api/api.h"

// Runs until destroyed. Calls may fail, as they do under faults.
class Load
{
public:
    Load(lk_client_t *one, lk_client_t *other);
    ~Load();

    // Waits until each thread has been granted some more holds.
    bool goes_on() const;

private:
    std::atomic<bool> running_{true};
    std::vector<std::atomic<int>> granted_;
    std::vector<std::thread> threads_;
};

#endif
