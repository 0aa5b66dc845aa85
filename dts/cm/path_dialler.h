// Keeps dialling one of the leader's paths while it has no link.
#pragma once

#include <functional>
#include <memory>

#include "dts/cm/backoff.h"
#include "dts/cm/paths.h"
#include "dts/cm/worker_resources.h"
#include "dts/core/session.h"

namespace dts::runtime {

// Sends JOIN requests for one path, with backoff, and rotates through the path's address pairs. Now
// and then it offers the path to the follower again, in case either end's addresses have changed.
// The leader's PathManager owns one for each path, and only the worker's thread calls it.
class PathDialler {
 public:
  // Gets the new link, or null after a failed dial. Path::problem then holds the cause.
  using Callback = std::function<void(std::unique_ptr<transport::Link>)>;

  PathDialler(WorkerResources& resources, SessionParams& params, core::Session& session,
              std::size_t index, Callback callback);

  // Unless `delay` is zero, the first dial waits for between one and two times that much longer.
  void on_link_down(Duration delay);
  // No drill cuts the path any longer, so dialling may go on.
  void on_fault_healed();
  // The follower's answer to a new offer.
  void on_answer(const PathParams& answer);
  // Every pair of addresses has been refused, or could not be tried.
  bool has_failed() const { return refusals_ >= path_.pairs.size() || was_impossible_; }

 private:
  template <typename Work>
  void guarded(Work work);
  void on_timer();
  AddressPair next_pair();
  Duration dial_limit() const;
  bool is_preferred() const;
  void on_dialled(const SessionRequest& request, Result<transport::DialResult> dialled);
  void failed(const Error& why);
  void try_again(Errc why);
  void offer_again();

  WorkerResources& resources_;
  const SessionParams& params_;
  core::Session& session_;
  const Key& secret_;
  Path& path_;
  std::size_t index_;
  Callback callback_;
  Backoff backoff_;
  TimePoint joined_at_{};
  bool was_impossible_;
  std::size_t refusals_ = 0;
  std::size_t other_pairs_tried_ = 0;
  AddressPair pair_;    // Of the latest try.
  unsigned tries_ = 0;  // Since the last link.
  PathParams offered_;
  std::unique_ptr<transport::Dial> dial_;
  Timer timer_;  // The next try, or this one's time limit.
};

}  // namespace dts::runtime
