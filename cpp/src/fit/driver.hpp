// A whole batch fit: several starts, each taken through the loop, with checkpoints on the way.
#pragma once

#include "fit/loop.hpp"

namespace bayesmf::detail {

// `Choice` is whatever the method decides once, before its first start.
template <class Method, class Choice>
struct Search {
  Fingerprint data;
  Choice choice;
  Index attempt = 0;
  std::optional<Run<Method>> run = {}, best = {};
};

template <class Visitor, class Method, class Choice>
void fields(Visitor& visitor, Search<Method, Choice>& s) {
  BAYESMF_FIELDS(s.data, s.choice, s.attempt, s.run, s.best);
}

// The search that the checkpoint holds, or else a new one with what `choose()` returns.
template <class Method, class Choose>
auto begin_search(const Profile& data, const Checkpoints& checkpoints, const Choose& choose) {
  using Own = Search<Method, decltype(choose())>;
  if (!checkpoints.resume) return Own{Fingerprint::of(data), choose()};
  const Own search = from_record<Own>(*checkpoints.resume);
  search.data.require_same(data);
  return search;
}

// `start(attempt)` gives a run's first state.
template <class Method, class Choice, class Start>
Run<Method> best_run(const Method& method, const Start& start, Search<Method, Choice>& search,
                     const CommonOptions& options, Monitor& monitor,
                     const Checkpoints& checkpoints) {
  for (; search.attempt < options.n_init && !(search.best && monitor.stopped()); ++search.attempt) {
    const auto seed = options.seed + static_cast<std::uint32_t>(search.attempt);
    if (!search.run) search.run.emplace(start(search.attempt), seed);
    Loop<Method> loop(method, *search.run);
    do {
      if (checkpoints.due && checkpoints.due()) checkpoints.save(to_record(search));
      loop.advance("fit", monitor);
    } while (!loop.finished(options.max_iter, monitor));

    if (!search.best || method.lead(search.run->best, search.best->best) > 0)
      search.best = search.run;
    search.run.reset();
  }
  return *search.best;
}

}  // namespace bayesmf::detail
