#include "hosts/onnxruntime/streams.h"

#include <utility>

namespace portafilter::ort {
namespace {

class Notification : public OrtSyncNotificationImpl {
 public:
  Notification(std::shared_ptr<Gpu> gpu, Gpu::Stream producer)
      : OrtSyncNotificationImpl{}, event_(std::move(gpu)), producer_(producer) {
    ort_version_supported = ORT_API_VERSION;
    Release = [](Base* self) noexcept { delete &From(self); };
    Activate = [](Base* self) noexcept {
      return Guard([&] { From(self).event_.Record(From(self).producer_); });
    };
    WaitOnDevice = [](Base* self, OrtSyncStream* consumer) noexcept {
      return Guard([&] {
        From(self).event_.WaitOnStream(
            Ort::GetApi().SyncStream_GetHandle(consumer));
      });
    };
    WaitOnHost = [](Base* self) noexcept {
      return Guard([&] { From(self).event_.WaitOnHost(); });
    };
  }

 private:
  using Base = OrtSyncNotificationImpl;
  static Notification& From(Base* self) {
    return *static_cast<Notification*>(self);
  }

  Event event_;
  Gpu::Stream producer_;
};

class Stream : public OrtSyncStreamImpl {
 public:
  Stream(std::shared_ptr<Allocator> allocator,
         std::optional<Gpu::Stream> borrowed)
      : OrtSyncStreamImpl{},
        allocator_(std::move(allocator)),
        handle_(borrowed ? *borrowed : allocator_->gpu()->CreateStream()),
        is_owner_(!borrowed) {
    allocator_->AddStream(handle_);
    ort_version_supported = ORT_API_VERSION;
    Release = [](Base* self) noexcept { delete &From(self); };
    GetHandle = [](Base* self) noexcept { return From(self).handle_; };
    CreateNotification = [](Base* self,
                            OrtSyncNotificationImpl** made) noexcept {
      return Guard([&] {
        *made = std::make_unique<Notification>(From(self).allocator_->gpu(),
                                               From(self).handle_)
                    .release();
      });
    };
    Flush = [](Base* self) noexcept {
      return Guard([&] {
        From(self).allocator_->gpu()->Synchronize(From(self).handle_);
      });
    };
    OnSessionRunEnd = [](Base*) noexcept -> OrtStatus* { return nullptr; };
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  ~Stream() {
    Report(Guard([&] {
      allocator_->RemoveStream(handle_);
      if (is_owner_) allocator_->gpu()->DestroyStream(handle_);
    }));
  }

 private:
  using Base = OrtSyncStreamImpl;
  static Stream& From(Base* self) { return *static_cast<Stream*>(self); }

  std::shared_ptr<Allocator> allocator_;
  Gpu::Stream handle_;
  bool is_owner_;
};

}  // namespace

Event::Event(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)), handle_(gpu_->CreateEvent()) {}

Event::~Event() {
  Report(Guard([&] { gpu_->DestroyEvent(handle_); }));
}

OrtSyncStreamImpl* NewStream(std::shared_ptr<Allocator> allocator,
                             std::optional<Gpu::Stream> borrowed) {
  return new Stream(std::move(allocator), borrowed);
}

}  // namespace portafilter::ort
