// A batch has the same effect as its operations posted, sent and parsed one at a time.
#include <gtest/gtest.h>

#include <tuple>

#include "tests/sim/story.h"

namespace dts::sim {
namespace {

constexpr std::uint64_t kSeeds = 60;
constexpr int kRuns = 24;

// All that the two applications can see of one direction.
struct Effects {
  std::vector<std::tuple<std::optional<Errc>, std::uint64_t, Bytes>> completions;
  std::vector<std::tuple<Event::Kind, std::size_t, std::uint64_t, Bytes>> messages;
  Arenas memory;
};

Step plain_step(Op kind, Random& random) {
  Step step{.kind = kind, .size = random.between(1, random.percent(85) ? 100 : 2000)};
  // A read may see a later write, so reads go where nothing writes.
  if (kind == Op::kRead) step.region = kReadOnly;
  if (step.one_sided()) step.offset = 8 * random.below(200);
  return step;
}

// Gives the step something that a loop over plain operations must not miss.
void add_oddity(Step& step, Random& random) {
  step.linked = random.percent(30);
  step.fence = random.percent(15);
  step.notice = step.kind == Op::kWrite && random.percent(30);
  step.registered = random.percent(70);
  if (step.atomic()) return;
  step.pieces = random.percent(20) ? 3 : 1;
  if (random.percent(10)) {
    step.size = 0;
  } else if (step.one_sided() && random.percent(40)) {
    step.flaw = random.pick({Flaw::kPastSlice, Flaw::kPastRegion, Flaw::kWrongToken});
  }
}

void plan_runs(App& app, Random& random) {
  for (int run = 0; run < kRuns; ++run) {
    const Op kind = random.pick({Op::kSend, Op::kSend, Op::kWrite, Op::kRead, Op::kFetchAdd});
    for (std::size_t left = random.between(1, 12); left > 0; --left) {
      Step step = plain_step(kind, random);
      if (random.percent(15)) add_oddity(step, random);
      app.plan(step);
    }
  }
}

Effects effects_of(const History& history) {
  Effects effects{.memory = history.last_arenas};
  for (const Record& record : history.records) {
    effects.completions.emplace_back(record.status, record.value, record.data);
  }
  for (const Delivery& each : history.deliveries) {
    effects.messages.emplace_back(each.event.kind, each.event.size, each.event.value, each.data);
  }
  return effects;
}

std::array<Effects, 2> run(std::uint64_t seed, bool in_batches, Coverage& coverage) {
  const Flavour flavour = seed % 3 == 0 ? Flavour::kStream : Flavour::kRdma;
  World world({.seed = seed,
               .paths = {{.flavour = flavour, .takes_batches = in_batches}},
               .habits = {.batch_max = in_batches ? 32U : 1U}});
  Random random(seed);
  for (const Side side : kSides) plan_runs(world.app(side), random);
  world.audit();
  for (const Seen what : {Seen::kRun, Seen::kFramesInPlace, Seen::kFrameTakenWhole}) {
    if (world.net().coverage()[what] != 0) coverage.note(what);
  }
  return {effects_of(world.app(kClient).history()), effects_of(world.app(kServer).history())};
}

TEST(Differential, BatchesAndSingleOperationsHaveTheSameEffects) {
  Coverage in_batches;
  Coverage singly;
  for (std::uint64_t seed = 1; seed <= kSeeds; ++seed) {
    const std::array<Effects, 2> one = run(seed, true, in_batches);
    const std::array<Effects, 2> other = run(seed, false, singly);
    for (const Side side : kSides) {
      ASSERT_TRUE(one[side].completions == other[side].completions) << "seed " << seed;
      ASSERT_TRUE(one[side].messages == other[side].messages) << "seed " << seed;
      ASSERT_TRUE(one[side].memory == other[side].memory) << "seed " << seed;
    }
  }
  for (const Seen what : {Seen::kRun, Seen::kFramesInPlace, Seen::kFrameTakenWhole}) {
    EXPECT_GT(in_batches[what], kSeeds / 2);
    EXPECT_EQ(singly[what], 0U);
  }
}

// An empty message holds no bytes of the ring of bodies, so the ring can rewind while it waits.
TEST(Runs, AMessageBehindAnEmptyOneKeepsItsOwnBytes) {
  Story story;
  story.client.plan({.size = 100});
  story.client.plan({.kind = Op::kWrite, .size = 40'000});
  story.client.plan({.size = 0});
  ASSERT_TRUE(
      story.run_until([&] { return story.session(kClient).counters().retired > Story::kWarmUp; }));
  ASSERT_EQ(story.completed(kClient), 1U);
  story.client.plan({.size = 60}, 3);
  story.audit();
  EXPECT_EQ(story.server.received(), 5U);
}

}  // namespace
}  // namespace dts::sim
