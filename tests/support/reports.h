#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/verdict.h"

namespace slicewatch {

inline const SliceShape kTwoHostV4{"v4-16", "2x2x2", 2, 4, true};
inline const SliceShape kFourHostV6e{"v6e-16", "4x4", 4, 4, true};
inline const SliceShape kThreeHostRack{"gb200-12", std::nullopt, 3, 4, false};

// Builds the report of a healthy, idle host whose id and hostname are `host_id`.
Report make_host_report(const std::string& host_id, const std::string& slice_name, std::optional<int> worker_id,
                        const SliceShape& shape = kTwoHostV4);

// Returns the code of each reason, followed by its worker id if it has one: "dead_host 1", "missing_worker".
std::vector<std::string> get_reason_codes(const Verdict& verdict);
std::vector<std::string> get_problem_codes(const Report& report);

}  // namespace slicewatch
