// Hone's problems for PyTorch's products and convolutions. Each function takes the arguments of the
// operator that it is named for.
#pragma once

#include <ATen/native/ConvUtils.h>
#include <ATen/ops/sum.h>

#include <cstdlib>

#include "client/torch/aten_call.h"
#include "client/torch/releases.h"

namespace hone::torch {

// By PyTorch's switches, and by the one that NVIDIA's libraries put above those.
inline void AllowTf32(AtenCall& call, bool is_convolution) {
  static const bool kForbidden = [] {
    const char* const value = std::getenv("NVIDIA_TF32_OVERRIDE");
    return value != nullptr && std::string_view(value) == "0";
  }();
  if (call.dtype() == at::kFloat && !kForbidden && !at::NoTF32Guard::should_disable_tf32() &&
      PrefersTf32(is_convolution))
    call.Attribute("tf32", "true");
}

struct Addend {
  const Tensor& tensor;
  const Scalar& beta;
  const Scalar& alpha;
};

inline void AddAddend(AtenCall& call, const Addend& addend) {
  const auto& [tensor, beta, alpha] = addend;
  if (beta.isComplex() || alpha.isComplex() || alpha.equal(0)) {
    call.Refuse("alpha is zero, or it or beta is complex");
    return;
  }
  call.Expect(tensor.dim() <= 2 && tensor.scalar_type() == call.dtype());
  const bool is_bias = beta.equal(1) && tensor.dim() == 1;
  if (!alpha.equal(1)) call.Attribute("alpha", alpha.toDouble());
  if (!is_bias) call.Attribute("beta", beta.toDouble());
  call.Input(tensor);
}

inline void Product(AtenCall& call, int64_t rank, const Tensor& a, const Tensor& b,
                    const Addend* addend, const Tensor* out) {
  if (!call.Expect(a.dim() == rank && b.dim() == rank && (rank == 2 || a.size(0) == b.size(0))))
    return;
  call.Begin("matmul");
  AllowTf32(call, /*is_convolution=*/false);
  if (a.scalar_type() == at::kHalf && at::globalContext().allowFP16AccumulationCuBLAS())
    call.settings = 1;
  call.Input(a);
  call.Input(b);
  if (addend != nullptr) AddAddend(call, *addend);
  at::DimVector sizes(a.sizes());
  sizes.back() = b.size(-1);
  if (out == nullptr) {
    const Layout layout = Layout::Dense(sizes);
    call.Output(0, layout, call.dtype(), layout);
    return;
  }
  if (out->sizes() != IntArrayRef(sizes) || out->scalar_type() != call.dtype())
    call.Refuse("`out` has another shape or type than the product");
  call.Output(*out);
}

inline void Mm(AtenCall& call, const Tensor& a, const Tensor& b) {
  Product(call, 2, a, b, nullptr, nullptr);
}

inline void MmOut(AtenCall& call, const Tensor& a, const Tensor& b, Tensor& out) {
  Product(call, 2, a, b, nullptr, &out);
}

inline void Bmm(AtenCall& call, const Tensor& a, const Tensor& b) {
  Product(call, 3, a, b, nullptr, nullptr);
}

inline void BmmOut(AtenCall& call, const Tensor& a, const Tensor& b, Tensor& out) {
  Product(call, 3, a, b, nullptr, &out);
}

inline void Addmm(AtenCall& call, const Tensor& c, const Tensor& a, const Tensor& b,
                  const Scalar& beta, const Scalar& alpha) {
  const Addend addend{c, beta, alpha};
  Product(call, 2, a, b, &addend, nullptr);
}

inline void AddmmOut(AtenCall& call, const Tensor& c, const Tensor& a, const Tensor& b,
                     const Scalar& beta, const Scalar& alpha, Tensor& out) {
  const Addend addend{c, beta, alpha};
  Product(call, 2, a, b, &addend, &out);
}

// What the three passes of a convolution share.
class Convolver {
 public:
  Convolver(AtenCall& call, const Tensor& x, const Tensor& w, IntArrayRef stride,
            IntArrayRef padding, IntArrayRef dilation, bool transposed, int64_t groups)
      : call_(call), stride_(stride), padding_(padding), dilation_(dilation), groups_(groups) {
    if (transposed) call.Refuse("Hone has no transposed convolution");
    if (!at::globalContext().userEnabledCuDNN()) call.Refuse("torch.backends.cudnn is not enabled");
    if (!call.Expect(w.dim() >= 3 && w.dim() <= 5 && x.dim() == w.dim())) return;
    const auto fits = [&](IntArrayRef values) {
      return values.size() == 1 || std::ssize(values) == w.dim() - 2;
    };
    if (!call.Expect(fits(stride) && fits(padding) && fits(dilation) &&
                     std::ranges::min(stride) > 0))
      return;
    if (x.numel() == 0 || w.numel() == 0) call.Refuse("a tensor is empty");
    // PyTorch gives it a second axis, and chooses the output's layout by that view.
    if (w.dim() == 3 && !w.is_contiguous()) call.Refuse("its weight is not contiguous");
    if (!call.refusal.empty()) return;

    call.settings = at::globalContext().benchmarkCuDNN() ? 1 : 0;
    y_sizes_ = {x.size(0), w.size(0)};
    for (int64_t axis = 0; axis + 2 < w.dim(); ++axis) {
      const int64_t travel = x.size(axis + 2) + 2 * Along(padding, axis) -
                             Along(dilation, axis) * (w.size(axis + 2) - 1) - 1;
      if (!call.Expect(travel >= 0)) return;
      y_sizes_.push_back(travel / Along(stride, axis) + 1);
    }
    if (w.dim() == 3) return;
    const auto symbolic = c10::fromIntArrayRefSlow;
    const at::DimVector none(w.dim() - 2);
    format_ = at::native::_determine_backend_memory_format(
        x, w,
        at::native::select_conv_backend(x, w, std::nullopt, symbolic(stride), symbolic(padding),
                                        symbolic(dilation), false, symbolic(none), groups,
                                        std::nullopt));
  }

  IntArrayRef y_sizes() const { return y_sizes_; }

  // The result of this number has these sizes, and the layout that PyTorch would give it.
  void Pass(std::string_view pass, const Tensor& first, const Tensor& second,
            const MaybeTensor& bias, size_t result, IntArrayRef sizes) {
    call_.Begin("conv");
    if (!pass.empty()) call_.Attribute("pass", pass);
    AddSizes("stride", stride_, 1);
    AddSizes("pad", padding_, 0);
    AddSizes("dilation", dilation_, 1);
    AddSizes("groups", groups_, 1);
    // With groups, PyTorch may take a kernel of its own, which never rounds to tf32.
    if (groups_ == 1) AllowTf32(call_, /*is_convolution=*/true);

    const Layout layout = Layout::Dense(sizes, format_);
    std::array views = {Layout::Of(first), Layout::Of(second), layout};
    const auto is_last = [](const Layout& view) { return view.Moved(1, -1).IsRowMajor(); };
    if (std::ranges::all_of(views, &Layout::IsRowMajor) && !std::ranges::all_of(views, is_last)) {
      call_.Attribute("channels", "first");
    } else {
      for (Layout& view : views) view = view.Moved(1, -1);
    }
    call_.Input(first, views[0]);
    call_.Input(second, views[1]);
    if (bias && bias->defined()) call_.Input(*bias);
    call_.Output(result, layout, call_.dtype(), views[2]);
  }

 private:
  static int64_t Along(IntArrayRef values, int64_t axis) {
    return values[values.size() == 1 ? 0 : axis];
  }

  void AddSizes(std::string_view attribute, IntArrayRef values, int64_t usual) {
    if (std::ranges::count(values, usual) == std::ssize(values)) return;
    std::string text;
    for (const int64_t value : values) text += (text.empty() ? "" : "x") + std::to_string(value);
    call_.Attribute(attribute, text);
  }

  AtenCall& call_;
  IntArrayRef stride_;
  IntArrayRef padding_;
  IntArrayRef dilation_;
  int64_t groups_;
  at::DimVector y_sizes_;
  at::MemoryFormat format_ = at::MemoryFormat::Contiguous;
};

inline void Convolution(AtenCall& call, const Tensor& x, const Tensor& w, const MaybeTensor& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                        bool transposed, IntArrayRef /*output_padding*/, int64_t groups) {
  Convolver convolver(call, x, w, stride, padding, dilation, transposed, groups);
  if (call.refusal.empty()) convolver.Pass("", x, w, bias, 0, convolver.y_sizes());
}

inline void ConvolutionBackward(AtenCall& call, const Tensor& dy, const Tensor& x, const Tensor& w,
                                at::OptionalIntArrayRef /*bias_sizes*/, IntArrayRef stride,
                                IntArrayRef padding, IntArrayRef dilation, bool transposed,
                                IntArrayRef /*output_padding*/, int64_t groups,
                                std::array<bool, 3> wanted) {
  Convolver convolver(call, x, w, stride, padding, dilation, transposed, groups);
  if (!wanted[0] && !wanted[1]) call.Refuse("only the bias needs a gradient");
  if (!call.refusal.empty() || !call.Expect(dy.sizes() == convolver.y_sizes())) return;
  if (wanted[0]) convolver.Pass("dgrad", dy, w, std::nullopt, 0, x.sizes());
  if (wanted[1]) convolver.Pass("wgrad", x, dy, std::nullopt, 1, w.sizes());
  if (!wanted[2]) return;
  call.Then([&] {
    constexpr std::array<int64_t, 4> kAllButChannels = {0, 2, 3, 4};
    call.results[2] = at::sum(dy, IntArrayRef(kAllButChannels.data(), dy.dim() - 1));
  });
}

}  // namespace hone::torch
