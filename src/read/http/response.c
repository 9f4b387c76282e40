#include "read/http/response.h"

#include "base/index.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const tg_verdict good = {TG_RESPONSE_GOOD, ""};
static const tg_verdict changed = {
    TG_RESPONSE_FATAL,
    "it changed on the server while togguf was reading it; run again once it stays the same"};

TG_PRINTF(2, 3) static tg_verdict verdict(tg_response_kind kind, const char *format, ...) {
    tg_verdict made = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

// One of the headers with this name in the last response, after redirects. Empty if there is none.
static const char *header_at(CURL *handle, const char *name, size_t index) {
    struct curl_header *found;
    return curl_easy_header(handle, name, index, CURLH_HEADER, -1, &found) == CURLHE_OK
               ? found->value
               : "";
}

static const char *header(CURL *handle, const char *name) {
    return header_at(handle, name, 0);
}

long tg_response_status(CURL *handle) {
    long status = 0;
    (void)curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

tg_verdict tg_judge_error(CURLcode code) {
    const char *cause = curl_easy_strerror(code);
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return verdict(TG_RESPONSE_FATAL,
                       "the server's certificate can't be verified; check the address, or set "
                       "SSL_CERT_FILE to a file of the authorities that you trust");
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS:
        return verdict(TG_RESPONSE_FATAL,
                       "it redirects in a loop, to an invalid address or to a protocol that is "
                       "less safe (%s); check the address, or download the file",
                       cause);
    default:
        return verdict(TG_RESPONSE_TEMPORARY,
                       "can't fetch it: %s; check the address and the network, and run again",
                       cause);
    }
}

// The hub does not tell a private repository from one that is missing.
static const char *explain_hub_refusal(CURL *handle, long status, bool has_token) {
    const char *code = header(handle, "X-Error-Code");
    if (strcmp(code, "GatedRepo") == 0)
        return has_token ? "the repository is gated, and HF_TOKEN gives no access to it; accept "
                           "its terms on its web page, with the token's account"
                         : "the repository is gated; accept its terms on its web page, and set "
                           "HF_TOKEN to a token of that account";
    if (strcmp(code, "RevisionNotFound") == 0)
        return "the repository has no such revision; check the name after the @, and write a "
               "slash in it as %2F";
    if (strcmp(code, "RepoNotFound") != 0 && status != 401 && status != 403)
        return NULL;
    return has_token ? "there is no such repository, or HF_TOKEN gives no access to it; check the "
                       "name and the token"
                     : "there is no such repository, or it needs a token; check the name, or set "
                       "HF_TOKEN";
}

tg_verdict tg_judge_status(CURL *handle, tg_server server) {
    long status = tg_response_status(handle);
    if (status == 200 || status == 206)
        return good;
    if (status == 429)
        return verdict(TG_RESPONSE_TEMPORARY, "the server's rate limit is used up (HTTP 429); %s",
                       server == TG_HUB_WITHOUT_TOKEN ? "set HF_TOKEN, or run again later"
                                                      : "run again later");
    if (status == 408 || status >= 500)
        return verdict(TG_RESPONSE_TEMPORARY, "the server fails with HTTP %ld; run again later",
                       status);
    const char *refusal = server == TG_OTHER_SERVER
                              ? NULL
                              : explain_hub_refusal(handle, status, server == TG_HUB_WITH_TOKEN);
    if (!refusal)
        refusal = status == 404 || status == 410
                      ? "there is no such file; check the address"
                      : "the server refuses it; check the address, and that its password or "
                        "signature is still valid";
    return verdict(TG_RESPONSE_ABSENT, "HTTP %ld: %s", status, refusal);
}

static tg_verdict compare_with_first(CURL *handle, tg_resource *file, uint64_t size) {
    const char *validator = header(handle, "ETag");
    if (!*validator)
        validator = header(handle, "Last-Modified");
    uint64_t version = tg_hash(TG_HASH_START, validator, strlen(validator));
    if (file->known)
        return size == file->size && version == file->version ? good : changed;
    file->known = true;
    file->size = size;
    file->version = version;
    return good;
}

// The whole file is a right answer if no more than that was asked for.
static tg_verdict judge_whole_file(CURL *handle, tg_resource *file, uint64_t offset, uint64_t end) {
    if (tg_starts_with(header(handle, "Content-Type"), "text/html"))
        return verdict(TG_RESPONSE_ABSENT,
                       "it is a web page; use the address of the file's download link");
    curl_off_t size = -1;
    (void)curl_easy_getinfo(handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    if (offset == 0 && size >= 0 && (uint64_t)size <= end)
        return compare_with_first(handle, file, (uint64_t)size);
    // Some caches ignore a range now and then.
    return verdict(file->known ? TG_RESPONSE_TEMPORARY : TG_RESPONSE_FATAL,
                   "the server ignores range requests; download the file, and convert the copy");
}

tg_verdict tg_judge_range(CURL *handle, tg_server server, tg_resource *file, uint64_t offset,
                          uint64_t end) {
    long status = tg_response_status(handle);
    if (status == 200)
        return judge_whole_file(handle, file, offset, end);
    // The first request starts at 0, which only an empty file lacks.
    if (status == 416)
        return compare_with_first(handle, file, 0);
    if (status != 206)
        return tg_judge_status(handle, server);
    uint64_t first, last, size;
    if (sscanf(header(handle, "Content-Range"), "bytes %18" SCNu64 "-%18" SCNu64 "/%18" SCNu64,
               &first, &last, &size) != 3 ||
        first != offset || last >= size || size > INT64_MAX || *header(handle, "Content-Encoding"))
        return verdict(TG_RESPONSE_FATAL, "the server answers range requests with other bytes "
                                          "than were asked for; download the file, and convert "
                                          "the copy");
    return compare_with_first(handle, file, size);
}

double tg_response_delay(CURL *handle) {
    curl_off_t seconds;
    if (*header(handle, "Retry-After") &&
        curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds) == CURLE_OK)
        return (double)seconds;
    // The hub's form is "api";r=0;t=55: requests left, and whole seconds until there are more.
    const char *reset = strstr(header(handle, "RateLimit"), "t=");
    return reset && tg_response_status(handle) == 429 ? strtod(reset + strlen("t="), NULL) + 1 : -1;
}

const char *tg_response_next_page(CURL *handle, size_t *length) {
    const char *links;
    for (size_t i = 0; *(links = header_at(handle, "Link", i)); i++) {
        const char *relation = strstr(links, "rel=\"next\""), *target = NULL;
        for (const char *at = links; relation && at < relation; at++)
            if (*at == '<')
                target = at + 1;
        if (target) {
            *length = strcspn(target, ">");
            return target;
        }
    }
    return NULL;
}
