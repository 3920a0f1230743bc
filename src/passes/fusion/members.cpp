#include "passes/fusion/members.h"

#include "ir/rewrite.h"

namespace despina::passes::fusion {

using namespace ir;

ValueId evaluate(Builder& out, const Polynomial& polynomial, DType dtype, const Lookup& lookup) {
  ValueId sum = out.integer({dtype}, 0);
  for (const Polynomial::Term& term : polynomial.terms()) {
    ValueId product = out.integer({dtype}, term.coefficient);
    for (const ValueId factor : term.factors)
      product = out.binary(OpKind::Mul, product, out.cast(lookup(factor), dtype));
    sum = out.binary(OpKind::Add, sum, product);
  }
  return sum;
}

ValueId advance(Builder& out, ValueId value, ValueId amount) {
  return out.fn.dtype(value) == DType::Pointer ? out.offset(value, amount, 1) : out.binary(OpKind::Add, value, amount);
}

Recomputer Recomputer::forMember(const Variation& variation, Builder out, const Lookup& leader, Indices place) {
  const auto known = [&variation, out, leader, place](ValueId value) mutable {
    if (!variation.varies(value)) return leader(value);
    const std::optional<Steps> steps = variation.stepsOf(value);
    if (!steps) return kNoValue;
    const DType dtype = amountTypeOf(out.fn.dtype(value));
    ValueId predicted = leader(value);
    for (int i = 0; i < kMostDirections; ++i) {
      if (place[i] == kNoValue || (*steps)[i].isZero()) continue;
      const ValueId step = evaluate(out, (*steps)[i], dtype, leader);
      predicted = advance(out, predicted, out.binary(OpKind::Mul, step, out.cast(place[i], dtype)));
    }
    return predicted;
  };
  return {variation.source, out, known};
}

ValueId Recomputer::operator()(ValueId value) {
  if (const auto found = made_.find(value); found != made_.end()) return found->second;
  if (const ValueId given = known_(value); given != kNoValue) return made_[value] = given;
  const OpId id = source_.fn.definerId(value);
  const Values results = repeat(id);
  for (size_t i = 0; i < results.size(); ++i) made_[source_.fn.op(id).results[i]] = results[i];
  return made_[value];
}

Values Recomputer::repeat(OpId id) {
  if (id == kNoOp || !source_.isRepeatable(id))
    throw Declined{"what tells neighbours apart cannot be worked out ahead of them"};
  Cloner cloner(out_);
  for (const ValueId input : source_.inputsOf(id)) cloner.map(input, (*this)(input));
  cloner.clone({id});
  Values results = source_.fn.op(id).results;
  for (ValueId& result : results) result = cloner[result];
  return results;
}

}  // namespace despina::passes::fusion
