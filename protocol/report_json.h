#pragma once

#include <string>

#include "model/report.h"
#include "protocol/json_writer.h"

namespace slicewatch {

Json report_to_json(const Report& report);
// Adds the fields of `shape` to the current object. `hosts_key` is the key of the host count, which differs in a
// verdict because "hosts" is its host list.
void add_shape(JsonWriter& json, const SliceShape& shape, const char* hosts_key);
void add_report(JsonWriter& json, const Report& report, bool include_slice_id = false);
std::string encode_report(const Report& report);

// These functions throw an InputError that names the field. They ignore unknown fields, for forward compatibility.
SliceShape shape_from_json(const JsonField& field, const char* hosts_key);
Report report_from_json(const JsonField& field);
Report decode_report(std::string_view text);

}  // namespace slicewatch
