// Reads the vocabulary of a SentencePiece model.
#include "base/bytes.h"
#include "base/text.h"
#include "read/tokenizer/vocabulary.h"

#include <string.h>

// A SentencePiece model is a protocol buffer: a run of fields, each a tag and a value.
typedef struct {
    uint64_t number;
    uint64_t value;  // of a number
    tg_cursor bytes; // of a string or a message
} proto_field;

static uint64_t take_varint(tg_cursor *cursor) {
    uint64_t value = 0, byte = 0x80;
    for (unsigned shift = 0; shift < 64 && (byte & 0x80); shift += 7) {
        byte = tg_cursor_le(cursor, 1);
        value |= (byte & 0x7F) << shift;
    }
    return value;
}

// False at the end of the message, or with `overrun` set if it is damaged.
static bool take_field(tg_cursor *cursor, proto_field *field) {
    enum {
        VARINT = 0,
        EIGHT_BYTES = 1,
        COUNTED = 2,
        FOUR_BYTES = 5
    };
    if (cursor->left == 0)
        return false;
    uint64_t tag = take_varint(cursor), kind = tag & 7;
    *field = (proto_field){.number = tag >> 3};
    if (kind == VARINT || kind == COUNTED)
        field->value = take_varint(cursor);
    else if (kind == EIGHT_BYTES || kind == FOUR_BYTES)
        field->value = tg_cursor_le(cursor, kind == FOUR_BYTES ? 4 : 8);
    else
        cursor->overrun = true;
    if (kind == COUNTED)
        field->bytes =
            (tg_cursor){tg_cursor_take(cursor, field->value), (size_t)field->value, false};
    cursor->overrun |= field->number == 0;
    return !cursor->overrun;
}

static bool read_piece(tg_cursor piece, tg_listed_token *token) {
    enum {
        TEXT = 1,
        SCORE = 2,
        KIND = 3,
        NORMAL_KIND = 1
    };
    tg_cursor text = {(const uint8_t *)"", 0, false};
    uint32_t score_bits = 0, kind = NORMAL_KIND;
    for (proto_field field; take_field(&piece, &field);) {
        if (field.number == TEXT && field.bytes.next)
            text = field.bytes;
        else if (field.number == SCORE)
            score_bits = (uint32_t)field.value;
        else if (field.number == KIND)
            kind = (uint32_t)field.value;
    }
    *token = (tg_listed_token){(const char *)text.next, (uint32_t)text.left, 0, kind};
    memcpy(&token->score, &score_bits, sizeof token->score);
    return !piece.overrun && tg_utf8_valid((const char *)text.next, text.left);
}

static bool read_trainer(tg_cursor trainer, tg_sentencepiece_settings *settings) {
    enum {
        ALGORITHM = 3,
        SPACE_AS_SUFFIX = 24,
        FIRST_ID = 40
    };
    settings->has_trainer = true;
    int32_t *ids[] = {&settings->unknown, &settings->bos, &settings->eos, &settings->padding};
    for (proto_field field; take_field(&trainer, &field);) {
        if (field.number == ALGORITHM)
            settings->algorithm = (uint32_t)field.value;
        else if (field.number == SPACE_AS_SUFFIX)
            settings->ends_words_with_space = field.value != 0;
        else if (field.number >= FIRST_ID && field.number < FIRST_ID + TG_COUNT(ids))
            *ids[field.number - FIRST_ID] = (int32_t)field.value;
    }
    return !trainer.overrun;
}

static bool read_normalizer(tg_cursor normalizer, tg_sentencepiece_settings *settings) {
    enum {
        CHARSMAP = 2,
        SPACE_PREFIX = 3,
        REMOVE_EXTRA_SPACES = 4
    };
    for (proto_field field; take_field(&normalizer, &field);) {
        if (field.number == CHARSMAP)
            settings->charsmap = field.bytes;
        else if (field.number == SPACE_PREFIX)
            settings->adds_space_prefix = field.value != 0;
        else if (field.number == REMOVE_EXTRA_SPACES)
            settings->removes_extra_spaces = field.value != 0;
    }
    return !normalizer.overrun;
}

bool tg_sentencepiece_read(tg_arena *arena, tg_cursor model, tg_listed_tokens *tokens,
                           tg_sentencepiece_settings *settings, tg_error *err) {
    enum {
        PIECE = 1,
        TRAINER = 2,
        NORMALIZER = 3
    };
    // A field that is left out has these values.
    *settings = (tg_sentencepiece_settings){.algorithm = TG_SENTENCEPIECE_UNIGRAM,
                                            .bos = 1,
                                            .eos = 2,
                                            .padding = -1,
                                            .adds_space_prefix = true,
                                            .removes_extra_spaces = true};

    bool valid = true;
    for (proto_field field; valid && take_field(&model, &field);) {
        if (field.number == PIECE && !TG_PUSH(arena, tokens, err))
            return false;
        if (field.number == PIECE)
            valid = read_piece(field.bytes, &tokens->items[tokens->count - 1]);
        else if (field.number == TRAINER)
            valid = read_trainer(field.bytes, settings);
        else if (field.number == NORMALIZER)
            valid = read_normalizer(field.bytes, settings);
    }
    if (!valid || model.overrun)
        tokens->count = 0;
    return true;
}
