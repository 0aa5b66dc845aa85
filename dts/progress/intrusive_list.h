// The list in which waiting things queue. Joining it needs no memory.
#pragma once

#include <boost/intrusive/list.hpp>

namespace dts::progress {

// A member leaves its list through unlink(), or when it is destroyed. With a `Tag` for each, it can
// be in several lists.
template <typename Tag = void>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag*>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <typename Member, typename Tag = void>
using List = boost::intrusive::list<Member, boost::intrusive::base_hook<ListHook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace dts::progress
