// Usage: score MODEL ROWS
//
// Scores new rows under a model that train.py, or any other program, has saved. For each row it
// prints a p-value, which is small if the row is unlike the training rows, and then the scores.
#include <bayesmf/model_file.hpp>
#include <iostream>

#include "text_matrix.hpp"

int main(int argc, char** argv) {
  try {
    if (argc != 3) throw std::invalid_argument("Usage: score MODEL ROWS");
    const bayesmf::SavedModel saved = bayesmf::load(argv[1]);
    const bayesmf::Posterior& model = saved.posterior();
    const bayesmf::Matrix rows = read_matrix(argv[2]);

    const bayesmf::Factor scores = bayesmf::transform(model, view(rows)).scores;
    const bayesmf::Matrix p_values = bayesmf::sample_diagnostics(model, scores, view(rows)).p_value;
    for (bayesmf::Index i = 0; i < rows.rows(); ++i) {
      std::cout << p_values[i];
      for (bayesmf::Index k = 0; k < model.n_components; ++k)
        std::cout << '\t' << scores.mean(i, k);
      std::cout << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
