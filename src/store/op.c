#include "store/op.h"

#include <glib.h>

lk_contact_t *lk_contact_ref(lk_contact_t *contact)
{
    contact->references++;
    return contact;
}

void lk_contact_unref(lk_contact_t *contact)
{
    if (contact != NULL && --contact->references == 0)
        g_free(contact);
}

lk_answer_t lk_answer_keep(const lk_answer_t *answer)
{
    if (answer->storage != NULL)
        g_atomic_rc_box_acquire(answer->storage);
    return *answer;
}

void lk_answer_clear(lk_answer_t *answer)
{
    g_clear_pointer(&answer->storage, g_atomic_rc_box_release);
}
