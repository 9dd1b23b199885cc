// A whole batch fit: several starts, each taken through the loop, with checkpoints on the way.
#pragma once

#include "fit/loop.hpp"

namespace bayesmf::detail {

// `Choice` is whatever the method decides once, before its first start.
template <class Method, class Choice>
struct Search {
  Fingerprint data;
  Choice choice;
  Index attempt = 0, stage = 0;
  std::optional<Run<Method>> run = {}, best = {};
};

template <class Visitor, class Method, class Choice>
void fields(Visitor& visitor, Search<Method, Choice>& s) {
  BAYESMF_FIELDS(s.data, s.choice, s.attempt, s.stage, s.run, s.best);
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

// One run of the loop. A start may take several, each of which begins where the last has ended.
template <class Method>
struct Stage {
  const char* name;  // as in Progress
  Method method;
  Index most_iterations;
  // Makes its first state from the result of the stage before. The first stage has none.
  std::function<typename Method::State(const typename Method::State&)> begin = {};
};

// `start(attempt)` gives the first state. A fit that is stopped still takes a step in each stage.
template <class Method, class Choice, class Start>
Run<Method> best_run(const std::vector<Stage<Method>>& stages, const Start& start,
                     Search<Method, Choice>& search, const CommonOptions& options, Monitor& monitor,
                     const Checkpoints& checkpoints) {
  for (; search.attempt < options.n_init && !(search.best && monitor.stopped()); ++search.attempt) {
    const auto seed = options.seed + static_cast<std::uint32_t>(search.attempt);
    for (; search.stage < static_cast<Index>(stages.size()); ++search.stage) {
      const Stage<Method>& stage = stages[search.stage];
      if (!search.run) search.run.emplace(start(search.attempt), seed);
      Loop<Method> loop(stage.method, *search.run);
      do {
        if (checkpoints.due && checkpoints.due()) checkpoints.save(to_record(search));
        loop.advance(stage.name, monitor);
      } while (!loop.finished(stage.most_iterations, monitor));
      if (&stage != &stages.back())
        search.run = Run<Method>(stages[search.stage + 1].begin(search.run->best.state), seed);
    }
    if (!search.best || stages.back().method.lead(search.run->best, search.best->best) > 0)
      search.best = search.run;
    search.run.reset();
    search.stage = 0;
  }
  return *search.best;
}

// The same for a method that needs a single stage.
template <class Method, class Choice, class Start>
Run<Method> best_run(const Method& method, const Start& start, Search<Method, Choice>& search,
                     const CommonOptions& options, Monitor& monitor,
                     const Checkpoints& checkpoints) {
  const std::vector<Stage<Method>> stages{{"fit", method, options.max_iter}};
  return best_run(stages, start, search, options, monitor, checkpoints);
}

}  // namespace bayesmf::detail
