// Latchkey for C++11 and later: locks for std::unique_lock, std::shared_lock and their kin, and a
// guard that shows the fencing token and the loss of the lock.
//
//     latchkey::client client("redis://127.0.0.1:6379");
//     latchkey::mutex stock(client, "stock:42");
//     if (latchkey::guard guard{stock, std::chrono::seconds(2)})
//         deduct(42, guard.token());
//
// Every lock here belongs to the calling thread and is reentrant, as in <latchkey/lock.h>. A lock
// that is busy gives false; any other failure to take it, an outage too, throws latchkey::error.
#ifndef LATCHKEY_LATCHKEY_HPP
#define LATCHKEY_LATCHKEY_HPP

#include <latchkey/latchkey.h>

#include <chrono>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>

namespace latchkey
{

// A status, with this thread's lk_last_error() as its message.
class error : public std::runtime_error
{
public:
    explicit error(lk_status_t status) : std::runtime_error(lk_last_error()), status_(status)
    {
    }
    lk_status_t status() const noexcept
    {
        return status_;
    }

private:
    lk_status_t status_;
};

namespace detail
{

// Floating point, so that duration::max() and time_point::min() cannot overflow.
using span = std::chrono::duration<double, std::milli>;

inline int64_t wait_ms(span wait) noexcept
{
    const double ms = std::ceil(wait.count());
    if (ms >= static_cast<double>(LK_FOREVER))
        return LK_FOREVER;
    return ms > 0 ? static_cast<int64_t>(ms) : 0;
}

template <typename Clock, typename Duration>
span time_to(const std::chrono::time_point<Clock, Duration> &deadline)
{
    return span(deadline.time_since_epoch()) - span(Clock::now().time_since_epoch());
}

inline void require(lk_status_t status)
{
    if (status != LK_OK)
        throw error(status);
}

inline bool taken(lk_status_t status)
{
    if (status != LK_TIMEOUT)
        require(status);
    return status == LK_OK;
}

} // namespace detail

// Owns a client and closes it. It converts to lk_client_t *, so the C calls take it too.
class client
{
public:
    explicit client(const char *url) : client_(nullptr, lk_close)
    {
        lk_client_t *connected = nullptr;
        detail::require(lk_connect(url, &connected));
        client_.reset(connected);
    }
    explicit client(const lk_config_t *config) : client_(nullptr, lk_close)
    {
        lk_client_t *connected = nullptr;
        detail::require(lk_connect_config(config, &connected));
        client_.reset(connected);
    }
    operator lk_client_t *() const noexcept
    {
        return client_.get();
    }

private:
    std::unique_ptr<lk_client_t, void (*)(lk_client_t *)> client_;
};

// A handle of any type as a TimedLockable: lockable pool(lk_semaphore_new(client, "pool", 8)).
class lockable
{
public:
    // Takes the handle over, and throws if its constructor gave NULL.
    explicit lockable(lk_lock_t *handle) : handle_(handle, lk_lock_free)
    {
        if (handle == nullptr)
            throw error(LK_INVALID);
    }

    void lock()
    {
        detail::require(lk_lock(native_handle()));
    }
    bool try_lock()
    {
        return try_lock_for(detail::span::zero());
    }
    bool try_lock_for(detail::span wait)
    {
        return detail::taken(lk_trylock(native_handle(), detail::wait_ms(wait)));
    }
    template <typename Clock, typename Duration>
    bool try_lock_until(const std::chrono::time_point<Clock, Duration> &deadline)
    {
        return try_lock_for(detail::time_to(deadline));
    }
    // As lk_unlock(). The standard wrappers drop the result, so under them call check() first.
    lk_status_t unlock() noexcept
    {
        return lk_unlock(native_handle());
    }

    // Of this thread's hold: 0 and LK_NOT_OWNER if it has none.
    uint64_t token() const noexcept
    {
        return lk_hold_token(lk_current_hold(native_handle()));
    }
    lk_status_t check() const noexcept
    {
        const lk_hold_t *hold = lk_current_hold(native_handle());
        return hold != nullptr ? lk_hold_check(hold) : LK_NOT_OWNER;
    }
    lk_status_t await(detail::span wait = detail::span::max()) const noexcept
    {
        const lk_hold_t *hold = lk_current_hold(native_handle());
        return hold != nullptr ? lk_hold_await(hold, detail::wait_ms(wait)) : LK_NOT_OWNER;
    }

    lk_lock_t *native_handle() const noexcept
    {
        return handle_.get();
    }

private:
    friend class guard;
    std::shared_ptr<lk_lock_t> handle_;
};

class mutex : public lockable
{
public:
    mutex(lk_client_t *owner, const std::string &name) : lockable(lk_mutex_new(owner, name.c_str()))
    {
    }
};

// A read/write lock as a SharedTimedLockable. What it inherits is the write side.
class shared_mutex : public lockable
{
public:
    shared_mutex(lk_client_t *owner, const std::string &name)
        : lockable(lk_write_new(owner, name.c_str())), shared_(lk_read_new(owner, name.c_str()))
    {
    }

    void lock_shared()
    {
        shared_.lock();
    }
    bool try_lock_shared()
    {
        return shared_.try_lock();
    }
    bool try_lock_shared_for(detail::span wait)
    {
        return shared_.try_lock_for(wait);
    }
    template <typename Clock, typename Duration>
    bool try_lock_shared_until(const std::chrono::time_point<Clock, Duration> &deadline)
    {
        return shared_.try_lock_until(deadline);
    }
    lk_status_t unlock_shared() noexcept
    {
        return shared_.unlock();
    }

    // The read side, for its token() and check(), or for a guard.
    lockable &shared() noexcept
    {
        return shared_;
    }

private:
    lockable shared_;
};

// Holds a lock until the end of its scope, on the thread that made it. It may outlive the lockable.
class guard
{
public:
    // Waits for ever.
    explicit guard(const lockable &lock) : guard(lock, detail::span::max())
    {
    }
    // These two leave the guard false if the lock stayed busy.
    guard(const lockable &lock, detail::span wait) : guard(lock, waiting(wait))
    {
    }
    guard(const lockable &lock, const lk_options_t &options) : handle_(lock.handle_)
    {
        if (detail::taken(lk_lock_with(handle_.get(), &options)))
            hold_ = lk_current_hold(handle_.get());
    }
    guard(const guard &) = delete;
    guard &operator=(const guard &) = delete;
    ~guard()
    {
        unlock();
    }

    // Whether it took the lock and has not unlocked it.
    explicit operator bool() const noexcept
    {
        return hold_ != nullptr;
    }
    uint64_t token() const noexcept
    {
        return lk_hold_token(hold_);
    }
    // As lk_hold_check(), or LK_NOT_OWNER. Go on with the work only on LK_OK.
    lk_status_t check() const noexcept
    {
        return hold_ != nullptr ? lk_hold_check(hold_) : LK_NOT_OWNER;
    }
    // As check(), but first waits while the hold is in doubt.
    lk_status_t await(detail::span wait = detail::span::max()) const noexcept
    {
        return hold_ != nullptr ? lk_hold_await(hold_, detail::wait_ms(wait)) : LK_NOT_OWNER;
    }
    bool lost() const noexcept
    {
        return check() == LK_LOST;
    }
    // For lk_guarded_write(), lk_hold_member() and lk_hold_remaining_ms(). NULL if it holds
    // nothing.
    const lk_hold_t *hold() const noexcept
    {
        return hold_;
    }
    // Unlocks early, and gives the result that the destructor has to drop. LK_NOT_OWNER, changing
    // nothing, on another thread.
    lk_status_t unlock() noexcept
    {
        const lk_status_t status = hold_ ? lk_unlock_hold(handle_.get(), hold_) : LK_NOT_OWNER;
        if (status != LK_NOT_OWNER)
            hold_ = nullptr;
        return status;
    }

private:
    static lk_options_t waiting(detail::span wait) noexcept
    {
        lk_options_t options = LK_OPTIONS_INIT;
        options.wait_ms = detail::wait_ms(wait);
        return options;
    }

    std::shared_ptr<lk_lock_t> handle_;
    const lk_hold_t *hold_ = nullptr;
};

} // namespace latchkey

#endif
