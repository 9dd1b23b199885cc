// A JSON header and named arrays in one .npz file, as python/bayesmf/_storage/archive.py has them.
#pragma once

#include <json/json.h>

#include <filesystem>
#include <map>
#include <string>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

struct Array {
  Matrix cells;
  bool is_list = false;  // it has one dimension, and is a single row here
};

struct Archive {
  Json::Value header;
  std::map<std::string, Array> arrays;
};

// In this JSON, as in Python's, a number may be NaN or infinite.
Json::Value parsed(const std::string& text);
std::string text_of(const Json::Value& value);

// Throws std::invalid_argument, with only the cause as its message.
Archive read_archive(const std::filesystem::path& path);
void write_archive(const std::filesystem::path& path, const Archive& archive);

std::string name_of(const std::filesystem::path& path);  // in UTF-8

}  // namespace bayesmf::detail
