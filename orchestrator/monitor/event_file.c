#include "orchestrator/monitor/event_file.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are written as they lie in memory");

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 } WireType;

// The fields' numbers in TensorBoard's event.proto, summary.proto and tensor.proto.
enum { EVENT_WALL_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };
enum { SESSION_STATUS = 1, STATUS_START = 1 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_TENSOR = 8, VALUE_METADATA = 9 };
enum { METADATA_PLUGIN = 1, PLUGIN_NAME = 1 };
enum { TENSOR_DTYPE = 1, TENSOR_STRING = 8, DTYPE_STRING = 7 };

static void put_varint(Buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_append(out, &(uint8_t){value | 0x80}, 1);
    buffer_append(out, &(uint8_t){value}, 1);
}

static void put_key(Buffer *out, int field, WireType type) {
    put_varint(out, (uint64_t)field << 3 | type);
}

static void put_bytes(Buffer *out, int field, const char *bytes, size_t size) {
    put_key(out, field, WIRE_BYTES);
    put_varint(out, size);
    buffer_append(out, bytes, size);
}

static void put_text(Buffer *out, int field, const char *text) {
    put_bytes(out, field, text, strlen(text));
}

// It frees the message.
static void put_message(Buffer *out, int field, Buffer *message) {
    put_bytes(out, field, buffer_text(message), message->size);
    buffer_free(message);
}

void summary_add_scalar(Buffer *summary, const char *tag, float value) {
    Buffer entry = {0};
    put_text(&entry, VALUE_TAG, tag);
    put_key(&entry, VALUE_SIMPLE, WIRE_32_BITS);
    buffer_append(&entry, &value, sizeof value);
    put_message(summary, SUMMARY_VALUE, &entry);
}

void summary_add_markdown(Buffer *summary, const char *tag, const Buffer *markdown) {
    Buffer entry = {0}, tensor = {0}, metadata = {0}, plugin = {0};
    put_key(&tensor, TENSOR_DTYPE, WIRE_VARINT);
    put_varint(&tensor, DTYPE_STRING);
    put_bytes(&tensor, TENSOR_STRING, buffer_text(markdown), markdown->size);
    put_text(&plugin, PLUGIN_NAME, "text");
    put_message(&metadata, METADATA_PLUGIN, &plugin);
    put_text(&entry, VALUE_TAG, tag);
    put_message(&entry, VALUE_TENSOR, &tensor);
    put_message(&entry, VALUE_METADATA, &metadata);
    put_message(summary, SUMMARY_VALUE, &entry);
}

// CRC-32C, masked as TFRecord asks.
static uint32_t checksum(const void *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78U;
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

static void write_checked(FILE *file, const void *bytes, size_t size) {
    fwrite(bytes, 1, size, file);
    fwrite(&(uint32_t){checksum(bytes, size)}, sizeof(uint32_t), 1, file);
}

static void write_event(FILE *file, double wall_time, int64_t step, int field, const char *bytes,
                        size_t size) {
    Buffer event = {0};
    put_key(&event, EVENT_WALL_TIME, WIRE_64_BITS);
    buffer_append(&event, &wall_time, sizeof wall_time);
    put_key(&event, EVENT_STEP, WIRE_VARINT);
    put_varint(&event, (uint64_t)step);
    put_bytes(&event, field, bytes, size);
    write_checked(file, &(uint64_t){event.size}, sizeof(uint64_t));
    write_checked(file, event.data, event.size);
    buffer_free(&event);
}

void event_file_write_header(FILE *file, double wall_time) {
    static const char version[] = "brain.Event:2";
    write_event(file, wall_time, 0, EVENT_FILE_VERSION, version, strlen(version));
    // It makes a reader forget the steps that it has from earlier files.
    static const char start[] = {SESSION_STATUS << 3 | WIRE_VARINT, STATUS_START};
    write_event(file, wall_time, 0, EVENT_SESSION, start, sizeof start);
}

void event_file_write_summary(FILE *file, double wall_time, int64_t step, const Buffer *summary) {
    write_event(file, wall_time, step, EVENT_SUMMARY, buffer_text(summary), summary->size);
}
