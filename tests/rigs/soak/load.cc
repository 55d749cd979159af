#include "soak/load.h"

using namespace api;

namespace
{

constexpr int64_t wait_ms = 100;
std::atomic<int64_t> names{0};

std::string new_name()
{
    return "once:" + std::to_string(names++);
}

// Each chore returns whether it was granted a hold.

bool with_hold(lk_lock_t *handle, const std::function<void(lk_hold_t *)> &use = {})
{
    const Lock lock(handle);
    const lk_options_t options = waiting(wait_ms);
    lk_hold_t *hold = nullptr;
    if (lk_acquire(lock, &options, &hold) != LK_OK)
        return false;
    if (use)
        use(hold);
    lk_release(hold);
    return true;
}

bool reenter(lk_client_t *client)
{
    const Lock lock(client, "mutex");
    if (lk_trylock(lock, wait_ms) != LK_OK)
        return false;
    if (lk_trylock(lock, 0) == LK_OK)
        lk_unlock(lock);
    lk_unlock(lock);
    return true;
}

bool take_several(lk_client_t *client)
{
    const Lock fair(lk_fair_new(client, "fair"));
    const Lock own(client, new_name());
    lk_lock_t *const members[] = {fair, own};
    return with_hold(lk_multi_new(members, 2));
}

bool write_guarded(lk_client_t *client)
{
    return with_hold(lk_mutex_new(client, "{data}"), [](lk_hold_t *hold) {
        const char *const command[] = {"INCR", "{data}"};
        lk_reply_t *reply = nullptr;
        if (lk_guarded_write(hold, 2, command, nullptr, &reply) == LK_OK)
            lk_reply_free(reply);
    });
}

bool hand_over(lk_client_t *client)
{
    const Lock lock(client, new_name());
    const lk_options_t options = waiting(wait_ms);
    lk_hold_t *hold = nullptr;
    char receipt[LK_RECEIPT_SIZE];
    if (lk_acquire(lock, &options, &hold) != LK_OK)
        return false;
    if (lk_detach(hold, 500, receipt) == LK_OK && lk_adopt(lock, receipt, &options, &hold) == LK_OK)
        lk_release(hold);
    return true;
}

bool race_a_cancel(lk_client_t *client)
{
    const Cancel cancel;
    Pending pending(Lock(client, "mutex"), cancellable(cancel));
    std::this_thread::yield();
    lk_cancel(cancel);
    if (pending.status() != LK_OK)
        return false;
    pending.release();
    return true;
}

// One hold is renewed a few times, and the other runs out.
bool linger(lk_client_t *client)
{
    lk_options_t options[] = {renewed(LK_WATCHDOG_MIN_MS), fixed_lease(LK_LEASE_MIN_MS)};
    lk_hold_t *holds[2] = {};
    bool granted = true;
    for (int i = 0; i < 2; i++) {
        options[i].wait_ms = wait_ms;
        options[i].on_lost = [](const lk_hold_t *, void *) {};
        granted &= lk_acquire(Lock(client, new_name()), &options[i], &holds[i]) == LK_OK;
    }
    test_sleep_ms(LK_WATCHDOG_MIN_MS);
    for (lk_hold_t *hold : holds)
        if (hold != nullptr)
            lk_release_async(hold, nullptr, nullptr);
    return granted;
}

bool mix(lk_client_t *client)
{
    lk_inspect(
        client, "mutex", [](const lk_claim_info_t *, void *) { return true; }, nullptr);
    reenter(client);
    take_several(client);
    write_guarded(client);
    hand_over(client);
    race_a_cancel(client);
    with_hold(lk_read_new(client, "shared"));
    with_hold(lk_write_new(client, "shared"), [](lk_hold_t *hold) { lk_downgrade(hold); });
    with_hold(lk_semaphore_new(client, "permits", 2));
    return with_hold(lk_mutex_new(client, new_name().c_str()));
}

} // namespace

Load::Load(lk_client_t *one, lk_client_t *other) : granted_(6)
{
    for (size_t i = 0; i < granted_.size(); i++)
        threads_.emplace_back([=, client = i % 2 == 0 ? one : other] {
            while (running_)
                granted_[i] += (i < 2 ? linger(client) : mix(client)) ? 1 : 0;
        });
}

Load::~Load()
{
    running_ = false;
    for (std::thread &thread : threads_)
        thread.join();
}

bool Load::goes_on() const
{
    for (const std::atomic<int> &count : granted_)
        if (!eventually([&, before = count.load()] { return count > before; }))
            return false;
    return true;
}
