#include "archive.hpp"

#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "support/linalg.hpp"
#include "support/require.hpp"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The arrays of a model file are read and written as they lie in memory, little end first."
#endif

namespace bayesmf::detail {
namespace {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

const std::string kMagic = "\x93NUMPY", kSuffix = ".npy";

std::string message_of(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string message = zip_error_strerror(&error);
  zip_error_fini(&error);
  return message;
}

// A member in NumPy's .npy format: the magic, a version, a length, a Python dict, and the cells.
class Member {
 public:
  Member(zip_t* zip, const zip_stat_t& about)
      : file_(zip_fopen_index(zip, about.index, 0), zip_fclose),
        name_(about.name),
        left_(about.size) {
    require(file_ != nullptr, zip_strerror(zip));
    require(text(kMagic.size()) == kMagic, name_, " is not an array");
    std::uint32_t length = 0;
    read(&length, text(2)[0] == 1 ? 2 : 4);
    description_ = text(length);
  }

  std::string rest_as_text() { return text(left_); }

  Array rest_as_array() {
    require(has("'descr': '<f8'"), name_, " does not hold float64");
    std::istringstream lengths(description_.substr(description_.find('(') + 1));
    std::vector<Index> shape;
    char comma = 0;
    for (Index length = 0; lengths >> length; lengths >> comma) shape.push_back(length);
    const bool is_list = shape.size() == 1, by_columns = has("'fortran_order': True");
    while (shape.size() < 2) shape.insert(shape.begin(), 1);
    const auto [least, most] = std::minmax(shape[0], shape[1]);
    require(shape.size() == 2 && least >= 0 && most <= Index{1} << 48 &&
                8.0 * shape[0] * shape[1] == static_cast<double>(left_),
            name_, " claims a shape that it cannot hold");
    Matrix cells = Matrix::uninitialized(shape[by_columns], shape[!by_columns]);
    read(cells.data(), left_);
    return {by_columns ? transposed(cells) : cells, is_list};
  }

 private:
  bool has(const char* words) const { return description_.find(words) != std::string::npos; }

  std::string text(zip_uint64_t size) {
    require(size <= left_, name_, " is too short");
    std::string text(size, '\0');
    read(text.data(), size);
    return text;
  }

  // The checksum is compared on the attempt to read beyond the end.
  void read(void* to, zip_uint64_t size) {
    char beyond = 0;
    const bool whole = size <= left_ &&
                       zip_fread(file_.get(), to, size) == static_cast<zip_int64_t>(size) &&
                       ((left_ -= size) > 0 || zip_fread(file_.get(), &beyond, 1) == 0);
    require(whole, name_, " is not as it was written");
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  std::string name_, description_;
  zip_uint64_t left_;
};

std::string preamble(const char* type, const std::string& shape) {
  std::string description =
      std::string("{'descr': '") + type + "', 'fortran_order': False, 'shape': (" + shape + "), }";
  constexpr std::size_t kBefore = 10, kAlignment = 64;
  description.append(kAlignment - 1 - (kBefore + description.size()) % kAlignment, ' ') += '\n';
  return kMagic + std::string{1, 0, static_cast<char>(description.size()), 0} + description;
}

}  // namespace

std::string name_of(const std::filesystem::path& path) {
  const auto name = path.u8string();
  return {name.begin(), name.end()};
}

Json::Value parsed(const std::string& text) {
  Json::CharReaderBuilder builder;
  builder["allowSpecialFloats"] = true;
  std::istringstream stream(text);
  Json::Value value;
  std::string errors;
  require(Json::parseFromStream(builder, stream, &value, &errors), "its header is not JSON");
  return value;
}

std::string text_of(const Json::Value& value) {
  Json::StreamWriterBuilder builder;
  builder["useSpecialFloats"] = true;
  builder["indentation"] = "";
  return Json::writeString(builder, value);
}

Archive read_archive(const std::filesystem::path& path) {
  int code = 0;
  const Zip zip(zip_open(name_of(path).c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!zip) throw std::invalid_argument(message_of(code));
  Archive archive;
  auto room = static_cast<double>(std::filesystem::file_size(path));
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip.get(), 0); ++i) {
    zip_stat_t about;
    if (zip_stat_index(zip.get(), i, 0, &about) != 0)
      throw std::invalid_argument(zip_strerror(zip.get()));
    // Deflate, with which someone may have packed the file again, shrinks at most 1032 times.
    room -= static_cast<double>(about.size) / (about.comp_method == ZIP_CM_STORE ? 1 : 1032);
    require(room >= 0, "its arrays claim more bytes than it has");
    const std::string name = about.name, key = name.substr(0, name.rfind(kSuffix));
    Member member(zip.get(), about);
    if (key == "header") {
      archive.header = parsed(member.rest_as_text());
    } else {
      archive.arrays[key] = member.rest_as_array();
    }
  }
  require(archive.header.isObject(), "it has no header");
  return archive;
}

// libzip writes under another name, and gives that file the name and permissions of the old one.
void write_archive(const std::filesystem::path& path, const Archive& archive) {
  const auto fail = [&](const std::string& cause) {
    throw std::runtime_error(
        "Cannot write " + name_of(path) + " (" + cause +
        "). Choose a folder that exists, has room, and that you may write to.");
  };
  std::list<std::string> texts;  // these and the cells are read when the file is closed
  int code = 0;
  const std::string target = name_of(std::filesystem::weakly_canonical(path));  // of a link
  Zip zip(zip_open(target.c_str(), ZIP_CREATE | ZIP_TRUNCATE, &code), zip_discard);
  if (!zip) fail(message_of(code));

  const auto add = [&](const std::string& key, std::string text, const Matrix& cells) {
    std::string& kept = texts.emplace_back(std::move(text));
    const zip_buffer_fragment_t parts[] = {
        {reinterpret_cast<zip_uint8_t*>(kept.data()), kept.size()},
        {reinterpret_cast<zip_uint8_t*>(const_cast<double*>(cells.data())),
         sizeof(double) * cells.size()}};
    zip_source_t* source = zip_source_buffer_fragment(zip.get(), parts, cells.empty() ? 1 : 2, 0);
    const zip_int64_t index =
        source ? zip_file_add(zip.get(), (key + kSuffix).c_str(), source, 0) : -1;
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) != 0)
      fail(zip_strerror(zip.get()));
  };
  const std::string header = text_of(archive.header);
  add("header", preamble("|u1", std::to_string(header.size()) + ",") + header, {});
  for (const auto& [key, array] : archive.arrays) {
    const std::string rows = array.is_list ? "" : std::to_string(array.cells.rows()) + ", ";
    add(key, preamble("<f8", rows + std::to_string(array.cells.columns()) + ","), array.cells);
  }
  if (zip_close(zip.get()) != 0) fail(zip_strerror(zip.get()));
  static_cast<void>(zip.release());  // closing has freed it
}

}  // namespace bayesmf::detail
