#include "sizes/curve.h"

#include <gtest/gtest.h>

namespace headroom {
namespace {

TEST(CurveTracer, GrowsInAStraightLineBetweenSamples) {
  CurveTracer tracer;
  tracer.Add(1s, 100_MiB);
  tracer.Add(2s, 100_MiB);
  EXPECT_NEAR(tracer.curve()[Curve::SliceAt(0.24)], 0.5, 0.05);
  EXPECT_EQ(tracer.curve()[Curve::SliceAt(0.6)], 1);
}

TEST(CurveTracer, IsNotFooledByASampleOfAJobThatIsExiting) {
  CurveTracer tracer;
  tracer.Add(1s, 100_MiB);
  tracer.Add(2s, 3_MiB);
  EXPECT_EQ(tracer.curve()[Curve::kSlices - 1], 1);
}

}  // namespace
}  // namespace headroom
