#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "repository/layout.h"
#include "repository/survey.h"

namespace despina::repository {

/// A model as one scan saw it.
struct Sight {
  ModelLocation location;
  Survey files;

  bool operator==(const Sight&) const = default;
};

/// Decides from scan to scan which changes have stood still long enough to be acted on. It reads no file
/// and no clock.
class Watch {
 public:
  struct Patience {
    Duration for_change;
    Duration for_absence;
  };

  struct Model {
    std::optional<Sight> seen;  ///< None if it has gone.
    Survey settled;             ///< Its files when it was last acted on.
    bool pending = true;
    std::optional<TimePoint> still_since;
  };

  explicit Watch(Patience patience) : patience_(patience) {}

  /// Whether `scan` shows some model otherwise than the last one did.
  bool is_news(const ByModel<Sight>& scan) const;

  /// Takes in a scan of all models, and gives those that are due. They stay so until `settle`.
  std::vector<ModelId> observe(ByModel<Sight> scan, TimePoint now);

  /// The change has been acted on, for better or worse. Only another one makes the model due again.
  void settle(const ModelId& id);

  /// The model changed between scans, though it may look the same again.
  void disturb(const ModelId& id);

  /// A scan failed, so nothing is known to have stood still.
  void interrupt();

  const ByModel<Model>& models() const { return models_; }

 private:
  Patience patience_;
  ByModel<Model> models_;
};

}  // namespace despina::repository
