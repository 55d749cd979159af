/* Reading the group [latchkey] of an INI file. */
#ifndef LK_CONFIG_SETTINGS_FILE_H
#define LK_CONFIG_SETTINGS_FILE_H

#include "config/setting_table.h"

#define LK_SETTINGS_FILE_MAX 1048576 /* bytes */

/* `texts` starts zeroed and needs clearing whatever the result. A message names the line, and never
 * quotes it. Called between lk_fork_block() and its end. */
lk_status_t lk_settings_file_parse(const char *content, size_t size, lk_setting_texts_t *texts,
                                   lk_error_t *error);

#endif
