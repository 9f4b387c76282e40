#include "policy/family/unet.h"

#include <stdio.h>

enum {
    // Numbers of levels and of blocks have one digit; published UNets reach 4.
    MOST_NUMBERS = 10
};

// Moves past `word` if the name goes on with it, perhaps with a dot for an underscore.
static bool skip(const char **name, const char *word) {
    size_t length = 0;
    while (word[length] &&
           ((*name)[length] == word[length] || (word[length] == '_' && (*name)[length] == '.')))
        length++;
    bool found = word[length] == '\0';
    *name += found ? length : 0;
    return found;
}

// The same for a word, then a number and its dot.
static bool skip_numbered(const char **name, const char *word, unsigned *number) {
    const char *next = *name;
    if (!skip(&next, word) || next[0] < '0' || next[0] > '9' || next[1] != '.')
        return false;
    *number = (unsigned)(next[0] - '0');
    *name = next + 2;
    return true;
}

static bool has_weight(const tg_scope *scope, const char *stack, unsigned level, const char *kind,
                       unsigned block, const char *layer) {
    char name[96];
    snprintf(name, sizeof name, "%s%u.%s%u.%s.weight", stack, level, kind, block, layer);
    return tg_scope_tensor(scope, name) != NULL;
}

// The same for the original's names.
static bool has_module(const tg_scope *scope, bool down, unsigned block, const char *module) {
    char name[96];
    snprintf(name, sizeof name, "%s_blocks.%u.%s.weight", down ? "input" : "output", block, module);
    return tg_scope_tensor(scope, name) != NULL;
}

// Of the level that starts at block `first`, in a model with either naming.
static unsigned count_resnets(const tg_scope *scope, bool down, unsigned level, unsigned first) {
    const char *stack = down ? "down_blocks." : "up_blocks.";
    unsigned count = 0;
    while (count < MOST_NUMBERS && has_module(scope, down, first + count, "0.emb_layers.1")) {
        unsigned block = first + count++;
        if (has_module(scope, down, block, "1.conv") || has_module(scope, down, block, "2.conv"))
            break;
    }
    while (count < MOST_NUMBERS &&
           has_weight(scope, stack, level, "resnets.", count, "time_emb_proj"))
        count++;
    return count;
}

// A module of the original: its block, and its position in that block.
typedef struct {
    unsigned block, position;
} place;

// Each resnet starts a block, and its attention follows it there. On the way down, the input
// convolution and each downsampler have a block of their own. On the way up, an upsampler ends the
// last block of its level.
static bool find_place(const tg_scope *scope, bool down, const char **name, place *found) {
    const char *stack = down ? "down_blocks." : "up_blocks.";
    unsigned level, number, first = down;
    if (!skip_numbered(name, stack, &level))
        return false;
    for (unsigned earlier = 0; earlier < level; earlier++) {
        unsigned count = count_resnets(scope, down, earlier, first);
        if (count == 0)
            return false;
        first += count + down;
    }
    unsigned count = count_resnets(scope, down, level, first);
    bool resnet = skip_numbered(name, "resnets.", &number);
    if (resnet || skip_numbered(name, "attentions.", &number)) {
        *found = (place){first + number, resnet ? 0 : 1};
        return number < count;
    }
    if (count == 0 || !skip(name, down ? "downsamplers.0." : "upsamplers.0."))
        return false;
    bool attends = has_weight(scope, stack, level, "attentions.", count - 1, "proj_in") ||
                   has_module(scope, down, first + count - 1, "1.proj_in");
    *found = down ? (place){first + count, 0} : (place){first + count - 1, attends ? 2 : 1};
    return true;
}

const char *tg_unet_flatten(const tg_scope *scope, const char *name, tg_unet_name *result) {
    const char *rest = name;
    bool down = name[0] == 'd';
    unsigned number;
    place found;
    int length = -1;
    if (skip_numbered(&rest, "mid_block.resnets.", &number))
        length =
            snprintf(result->text, sizeof result->text, "middle_block.%u.%s", 2 * number, rest);
    else if (skip(&rest, "mid_block.attentions.0."))
        length = snprintf(result->text, sizeof result->text, "middle_block.1.%s", rest);
    else if (find_place(scope, down, &rest, &found))
        length = snprintf(result->text, sizeof result->text, "%s_blocks.%u.%u.%s",
                          down ? "input" : "output", found.block, found.position, rest);
    return length >= 0 && (size_t)length < sizeof result->text ? result->text : name;
}
