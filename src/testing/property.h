#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

/// A test whose body RapidCheck runs many times, on the seed in RC_PARAMS.
#define PROPERTY(suite, name)                                            \
  void DESPINA_PROPERTY_##name();                                        \
  TEST(suite, name) { EXPECT_TRUE(rc::check(DESPINA_PROPERTY_##name)); } \
  void DESPINA_PROPERTY_##name()

namespace despina::testing {

/// Any number from `least` to `most`.
template <class T>
T pick(T least, T most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(least, most + 1));
}

}  // namespace despina::testing
