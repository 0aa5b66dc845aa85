#include "transports/verbs/qp_teardown.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

namespace dts::transport::verbs {
namespace {

using Job = QpTeardown::Job;
using Stage = QpTeardown::Stage;
using FenceWhen = Link::FenceWhen;

// Stands for the link, its device and its handler, and writes down what is asked of them.
class QpTeardownTest : public testing::Test, public QpTeardown::Delegate, public LinkHandler {
 protected:
  // The calls since the last look.
  std::string calls() { return std::exchange(calls_, {}); }

  void fire_timer() {
    ASSERT_NE(std::exchange(timer, kForever), kForever);
    teardown.on_timer();
  }
  void fail_and_stop() {
    teardown.set_handler(*this);
    teardown.fail({Errc::kPathFailed, "first"});
    teardown.on_job_done(Job::kStop);
    calls();
  }
  void drain() {
    drained = true;
    teardown.advance();
  }

  bool has_sends_out = false;
  bool drained = false;
  bool flushed_none = false;
  bool refuses_destroy = false;
  bool has_memory = true;
  bool reclassifies = false;
  Duration timer = kForever;
  QpTeardown teardown{*this};

 private:
  void note(const std::string& call) { calls_ += calls_.empty() ? call : " " + call; }

  bool flush_last_sends() override {
    note("flush");
    return has_sends_out;
  }
  void close_sends() override { note("close"); }
  bool start_job(Job job) override {
    if (has_memory) note(job == Job::kStop ? "stop" : "destroy");
    return has_memory;
  }
  bool release_if_destroyed() override {
    if (!refuses_destroy) note("release");
    return !refuses_destroy;
  }
  bool sends_are_done() const override { return !has_sends_out; }
  bool is_drained() const override { return drained; }
  bool awaits_first_flush() const override { return flushed_none; }
  void set_timer(Duration delay) override { timer = delay; }
  void schedule_failure_report() override { note("schedule"); }
  void classify_failure(Error& failure) const override {
    if (reclassifies) failure.message = "reclassified";
  }

  void on_header(ByteView /*header*/, std::size_t /*payload_size*/) override {}
  ByteSpan receive_buffer(std::size_t /*offset*/) override { return {}; }
  void on_payload() override {}
  void on_direct_done(std::size_t /*count*/) override {}
  void on_probe_answered() override {}
  void on_writable() override {}
  void on_failed(const Error& error) override { note("failed:" + error.message); }
  void on_fenced() override { note("fenced"); }

  std::string calls_;
};

TEST_F(QpTeardownTest, AFenceIsReportedOnlyAfterTheQueuePairIsDrainedAndDestroyed) {
  teardown.set_handler(*this);
  teardown.fence(FenceWhen::kNow);
  EXPECT_EQ(calls(), "close stop");
  teardown.on_job_done(Job::kStop);
  teardown.advance();
  teardown.fence(FenceWhen::kNow);
  EXPECT_EQ(calls(), "");
  drain();
  EXPECT_EQ(calls(), "destroy");
  EXPECT_EQ(timer, kForever);
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(calls(), "release fenced");
}

TEST_F(QpTeardownTest, AFenceAfterAFlushWaitsForTheLastSends) {
  has_sends_out = true;
  teardown.set_handler(*this);
  teardown.fence(FenceWhen::kAfterFlush);
  teardown.advance();
  EXPECT_EQ(calls(), "flush");
  has_sends_out = false;
  teardown.advance();
  EXPECT_EQ(calls(), "close stop");
  EXPECT_EQ(timer, kForever);
}

TEST_F(QpTeardownTest, AFenceAfterAFlushGivesUpOnASilentPeer) {
  has_sends_out = true;
  teardown.set_handler(*this);
  teardown.fence(FenceWhen::kAfterFlush);
  EXPECT_EQ(timer, QpTeardown::kFlushLimit);
  fire_timer();
  EXPECT_EQ(calls(), "flush close stop");
}

TEST_F(QpTeardownTest, AFenceAfterAFlushWithNothingOutDoesNotWait) {
  teardown.set_handler(*this);
  teardown.fence(FenceWhen::kAfterFlush);
  EXPECT_EQ(calls(), "flush close stop");
}

TEST_F(QpTeardownTest, OnlyTheFirstFailureIsReportedAndOnlyOnce) {
  teardown.set_handler(*this);
  teardown.fail({Errc::kPathFailed, "first"});
  teardown.fail({Errc::kPathFailed, "second"});
  EXPECT_EQ(calls(), "schedule close stop");
  EXPECT_FALSE(teardown.awaits_fence());
  teardown.report_failure();
  teardown.report_failure();
  EXPECT_EQ(calls(), "failed:first");
  EXPECT_TRUE(teardown.awaits_fence());
}

TEST_F(QpTeardownTest, ABetterCauseReplacesAFailureThatWasNotReported) {
  fail_and_stop();
  teardown.fail_instead({Errc::kRemoteAccess, "second"});
  teardown.report_failure();
  EXPECT_EQ(calls(), "schedule failed:second");
}

TEST_F(QpTeardownTest, TheLinkClassifiesAFailureBeforeItIsReported) {
  fail_and_stop();
  reclassifies = true;
  teardown.report_failure();
  EXPECT_EQ(calls(), "failed:reclassified");
}

TEST_F(QpTeardownTest, NoFailureIsReportedAfterAFence) {
  fail_and_stop();
  teardown.fence(FenceWhen::kAfterFlush);
  teardown.report_failure();
  drain();
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(calls(), "destroy release fenced");
}

TEST_F(QpTeardownTest, AFailedLinkReleasesItsDeviceWithoutAFence) {
  fail_and_stop();
  drain();
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(calls(), "destroy release failed:first");
  teardown.fence(FenceWhen::kNow);
  EXPECT_EQ(calls(), "");  // Never from inside a call to the link.
  EXPECT_EQ(timer, Duration());
  fire_timer();
  EXPECT_EQ(calls(), "fenced");
}

TEST_F(QpTeardownTest, ALinkWithNoHandlerIsStoppedOnceItHasOne) {
  teardown.fail({Errc::kPathFailed, "early"});
  teardown.report_failure();
  EXPECT_EQ(calls(), "schedule close");
  teardown.set_handler(*this);
  teardown.set_handler(*this);
  teardown.report_failure();
  EXPECT_EQ(calls(), "stop failed:early");
}

TEST_F(QpTeardownTest, CompletionsThatNeverComeAreNotAwaitedForEver) {
  fail_and_stop();
  EXPECT_EQ(timer, QpTeardown::kDrainLimit);
  fire_timer();
  EXPECT_EQ(calls(), "destroy");
}

TEST_F(QpTeardownTest, ADeviceThatHasFlushedNothingGetsOneLongerWait) {
  flushed_none = true;
  fail_and_stop();
  fire_timer();
  EXPECT_EQ(calls(), "");
  EXPECT_EQ(timer, QpTeardown::kFirstFlushLimit);
  fire_timer();
  EXPECT_EQ(calls(), "destroy");
}

TEST_F(QpTeardownTest, ADeviceThatRefusesToDestroyHoldsUpTheFence) {
  refuses_destroy = true;
  fail_and_stop();
  teardown.fence(FenceWhen::kNow);
  drain();
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(timer, QpTeardown::kDestroyRetryInterval);
  fire_timer();
  EXPECT_EQ(calls(), "destroy destroy");
  refuses_destroy = false;
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(calls(), "release fenced");
}

TEST_F(QpTeardownTest, AJobThatFindsNoMemoryIsTriedAgain) {
  teardown.set_handler(*this);
  has_memory = false;
  teardown.fence(FenceWhen::kNow);
  EXPECT_EQ(timer, QpTeardown::kJobRetryInterval);
  has_memory = true;
  fire_timer();
  teardown.on_job_done(Job::kStop);
  has_memory = false;
  drain();
  EXPECT_EQ(calls(), "close stop");
  has_memory = true;
  fire_timer();
  EXPECT_EQ(calls(), "destroy");
}

TEST_F(QpTeardownTest, DroppingInputStopsTheQueuePairAndKeepsItUntilThatEnds) {
  teardown.set_handler(*this);
  teardown.set_drop_input(true);
  teardown.on_job_done(Job::kStop);
  drain();
  fire_timer();
  EXPECT_EQ(calls(), "schedule close stop");
  teardown.set_drop_input(false);
  EXPECT_EQ(calls(), "destroy");
}

TEST_F(QpTeardownTest, AFenceEndsTheDroppingOfInput) {
  teardown.set_handler(*this);
  teardown.set_drop_input(true);
  teardown.on_job_done(Job::kStop);
  drain();
  teardown.fence(FenceWhen::kNow);
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(calls(), "schedule close stop destroy release fenced");
}

TEST_F(QpTeardownTest, JobsThatEndAfterTheLinkHasGivenUpAreIgnored) {
  teardown.set_handler(*this);
  teardown.fence(FenceWhen::kNow);
  teardown.on_released();
  teardown.on_job_done(Job::kStop);
  teardown.on_job_done(Job::kDestroy);
  EXPECT_EQ(calls(), "close stop");
  EXPECT_EQ(teardown.stage(), Stage::kGone);
}

}  // namespace
}  // namespace dts::transport::verbs
