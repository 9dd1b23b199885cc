// What can go wrong with a model file. compare_with_python.py tests what a good one holds.
#include <fstream>
#include <iterator>

#include "bayesmf/model_file.hpp"
#include "check.hpp"
#include "planted.hpp"

using namespace bayesmf;
namespace fs = std::filesystem;

namespace {

struct SavedFit {
  SavedFit() {
    RobustOptions options;
    options.noise = NoiseFamily::gaussian, options.max_iter = 2;
    saved = {fit(Stored<double>(Planted(0.0, 0.0).X.slice(0, 8)).dense(), options), options};
    fs::create_directory(folder);
    save(path, saved);
  }
  ~SavedFit() { fs::remove_all(folder); }

  std::string bytes() const {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  void write(const std::string& text) const { std::ofstream(path, std::ios::binary) << text; }

  const fs::path folder =
      fs::temp_directory_path() / ("bayesmf-" + std::to_string(std::random_device()()));
  const fs::path path = folder / fs::u8path("mod\xc3\xa8le.npz");
  SavedModel saved;
};

TEST_CASE_FIXTURE(SavedFit, "a file that is cut off or changed is refused, or is the same model") {
  const std::string whole = bytes();
  for (std::size_t place = 0; place < whole.size(); place += 97) {
    write(whole.substr(0, place));
    CHECK_REFUSED(load(path), "cut off, damaged");
    std::string changed = whole;
    changed[place] ^= 0x44;
    write(changed);
    try {
      const SavedModel found = load(path);
      CHECK(distance(low_rank(found.posterior()), low_rank(saved.posterior())) == 0);
    } catch (const std::invalid_argument& error) {
      CHECK(std::string(error.what()).find("cut off, damaged") != std::string::npos);
    }
  }
}

TEST_CASE_FIXTURE(SavedFit, "a save that fails names the cause, and leaves the earlier file") {
  const std::string before = bytes();
  CHECK_REFUSED(save(path, {saved.model, NmfOptions()}), "another kind of model");
  CHECK_REFUSED(save(path, {saved.model, saved.options, {"one"}}), "1 feature names for 45");
  CHECK_REFUSED(save(path, {StreamPosterior(), StreamOptions()}), "seen no rows");
  CHECK_THROWS_WITH_AS(save(folder / "absent" / "model.npz", saved),
                       doctest::Contains("Cannot write"), std::runtime_error);
  CHECK_REFUSED(load(folder / "absent.npz"), "There is no file");
  CHECK(bytes() == before);
  CHECK(std::distance(fs::directory_iterator(folder), {}) == 1);
}

#ifndef _WIN32
TEST_CASE_FIXTURE(SavedFit, "a file that is replaced keeps its permissions, and a link to it") {
  const fs::perms own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, own);
  fs::create_symlink(path, folder / "link");
  save(folder / "link", saved, {false, false});
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(path).permissions() == own);
  CHECK(load(path).posterior().scores.mean.rows() == 0);
}
#endif

}  // namespace
