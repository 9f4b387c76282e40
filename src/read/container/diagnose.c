#include "read/container/diagnose.h"

#include "base/text.h"

#include <string.h>

typedef struct {
    const char *magic;
    size_t size;
    tg_error_code code;
    const char *message;
} signature;

#define MAGIC(text) text, sizeof(text) - 1
#define UNPACK_FIRST "; unpack it and pass what it holds"
#define OLD_GGML "it is in a ggml format older than GGUF; convert the original checkpoint instead"
#define OLD_PYTORCH                                                                                \
    "it is a bare pickle, as PyTorch wrote before version 1.6; load it with "                      \
    "torch.load(weights_only=True), then save it again with torch.save or as safetensors"

static const signature signatures[] = {
    {MAGIC("version https://git-lfs"), TG_ERROR_NOT_A_MODEL,
     "it is a Git LFS pointer, not the model; run 'git lfs pull', or download the file itself"},
    {MAGIC("\x80\x02"), TG_ERROR_UNSUPPORTED, OLD_PYTORCH},
    {MAGIC("\x80\x03"), TG_ERROR_UNSUPPORTED, OLD_PYTORCH},
    {MAGIC("\x80\x04"), TG_ERROR_UNSUPPORTED, OLD_PYTORCH},
    {MAGIC("\x80\x05"), TG_ERROR_UNSUPPORTED, OLD_PYTORCH},
    {MAGIC("lmgg"), TG_ERROR_UNSUPPORTED, OLD_GGML},
    {MAGIC("fmgg"), TG_ERROR_UNSUPPORTED, OLD_GGML},
    {MAGIC("tjgg"), TG_ERROR_UNSUPPORTED, OLD_GGML},
    {MAGIC("\x89HDF"), TG_ERROR_UNSUPPORTED,
     "it is an HDF5 (Keras) file; download the model as safetensors instead"},
    {MAGIC("\x89PNG"), TG_ERROR_NOT_A_MODEL, "it is a PNG image; pass the model's weights"},
    {MAGIC("\xFF\xD8\xFF"), TG_ERROR_NOT_A_MODEL, "it is a JPEG image; pass the model's weights"},
    {MAGIC("\x1F\x8B\x08"), TG_ERROR_NOT_A_MODEL, "it is a gzip archive" UNPACK_FIRST},
    {MAGIC("\x28\xB5\x2F\xFD"), TG_ERROR_NOT_A_MODEL, "it is a zstd archive" UNPACK_FIRST},
    {MAGIC("7z\xBC\xAF"), TG_ERROR_NOT_A_MODEL, "it is a 7-Zip archive" UNPACK_FIRST},
    {MAGIC("Rar!"), TG_ERROR_NOT_A_MODEL, "it is a RAR archive" UNPACK_FIRST},
};

static bool all_zero(const char *bytes, size_t size) {
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static bool is_text(const tg_head *head) {
    for (size_t i = 0; i < head->size; i++)
        if ((uint8_t)head->bytes[i] < '\t')
            return false;
    return true;
}

static const char *describe_text(const char *text, size_t size) {
    tg_skip_byte_order_mark(&text, &size);
    text += strspn(text, " \t\r\n");
    if (*text == '<')
        return "it is an HTML or XML page, not a model; the download may need a login, a licence "
               "to be accepted, or a link to the file rather than to its page";
    if (*text == '{' || *text == '[')
        return "it is JSON (a config, a workflow or a server's error), not a model; pass the "
               "weights, or their folder";
    return "it is text, not a model; if it was downloaded, open it to read the server's answer";
}

bool tg_diagnose_content(const tg_source *file, const tg_head *head, tg_error *err) {
    const char *path = file->path;
    if (head->size == 0)
        return tg_fail(err, TG_ERROR_TRUNCATED, "%s: the file is empty; download it again", path);
    for (size_t i = 0; i < TG_COUNT(signatures); i++)
        if (memcmp(head->bytes, signatures[i].magic, signatures[i].size) == 0)
            return tg_fail(err, signatures[i].code, "%s: %s", path, signatures[i].message);
    if (all_zero(head->bytes, head->size))
        return tg_fail(err, TG_ERROR_TRUNCATED,
                       "%s: it starts with zeros, as an unfinished download does; finish the "
                       "download or repeat it",
                       path);
    if (is_text(head))
        return tg_fail(err, TG_ERROR_NOT_A_MODEL, "%s: %s", path,
                       describe_text(head->bytes, head->size));
    if (head->size <= sizeof(uint64_t))
        return tg_fail(err, TG_ERROR_TRUNCATED,
                       "%s: the file is truncated: it has only %zu bytes; download it again", path,
                       head->size);
    return tg_fail(err, TG_ERROR_NOT_A_MODEL,
                   "%s: it is not a safetensors, PyTorch or GGUF file; download the model in one "
                   "of those formats",
                   path);
}
