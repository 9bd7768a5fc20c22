// The way through a Collection. Its terms hold what has been written, so no order of entries is ever spelled out.
#include <algorithm>

#include "grammar/terms/deriver.h"

namespace braid::grammar {
namespace {

// Starts the recorded text of a string, which tells "1" from 1.
constexpr char32_t kRecordedQuote = '"';

class Progress {
 public:
  Progress(const Terms& terms, Term term)
      : terms_(terms), node_(terms[term]), collection_(terms.tables().collections[node_.c]) {}

  const Node& node() const { return node_; }
  const Collection& collection() const { return collection_; }
  std::span<const std::uint32_t> seen() const { return terms_.list(terms_[node_.a]); }
  std::uint32_t owed() const { return collection_.required - seen()[0]; }
  bool has_room() const { return std::uint64_t{node_.d} + owed() < collection_.count.max; }
  bool records() const { return collection_.records_all || node_.d + 1 < collection_.count.min; }

  bool allows(std::uint32_t index) const {
    const Collection::Member& member = collection_.members[index];
    return (member.is_required || has_room()) && (member.after == Collection::kNoMember || has_seen(member.after)) &&
           !has_seen(index);
  }

  // It stops counting where no bound needs it, so that states repeat.
  std::uint32_t next_count() const {
    return collection_.count.max == kUnbounded ? std::min(node_.d + 1, std::max(collection_.count.min, 1U))
                                               : node_.d + 1;
  }

 private:
  bool has_seen(std::uint32_t member) const { return std::ranges::binary_search(seen().subspan(1), member); }

  const Terms& terms_;
  Node node_;
  const Collection& collection_;
};

}  // namespace

Term Deriver::collect(Collection collection) {
  std::ranges::sort(collection.keys, {}, &Collection::Key::text);
  collection.required =
      static_cast<std::uint32_t>(std::ranges::count(collection.members, true, &Collection::Member::is_required));
  if (std::max(collection.required, collection.count.min) > collection.count.max) return kNothing;
  std::erase_if(collection.extras, [](const Collection::Extra& extra) { return extra.text == kNothing; });
  for (Collection::Extra& extra : collection.extras)
    extra.supply = collection.count.min > 1 ? count_texts(extra.text, collection.count.min) : 1;
  for (const Collection::Key& key : collection.keys) terms_.spend(8 + key.text.size());
  std::vector<Collection>& collections = terms_.own_tables().collections;
  collections.push_back(std::move(collection));
  const std::uint32_t none_required = 0;
  return terms_.make(Kind::kProgress, terms_.make_list(Kind::kSeen, {&none_required, 1}), kNothing,
                     static_cast<std::uint32_t>(collections.size() - 1), 0);
}

// One more entry, and all after it.
Term Deriver::entries(Term progress) {
  const Progress place(terms_, progress);
  const Collection& collection = place.collection();
  std::vector<Term> options{key(progress, 0, static_cast<std::uint32_t>(collection.keys.size()), 0)};
  const bool takes_extras = place.owed() == 0 && place.has_room();
  for (std::uint32_t index = 0; takes_extras && index < collection.extras.size(); ++index) {
    const Collection::Extra& extra = collection.extras[index];
    Term text = except(extra.text, extra.is_quoted ? derive(place.node().b, kRecordedQuote).rest : place.node().b);
    if (text == kNothing) continue;
    if (!extra.is_quoted) {
      options.push_back(place.records()
                            ? terms_.make(Kind::kExtra, progress, terms_.make(Kind::kRecord, text, kEmptyText), index)
                            : terms_.sequence(text, after_extra(progress, index, kNothing)));
      continue;
    }
    if (place.records()) text = terms_.make(Kind::kRecord, text, terms_.range(kRecordedQuote, kRecordedQuote), 1);
    for (const char32_t quote : collection.quotes) {
      const Term inside = terms_.make(Kind::kQuoted, text, quote);
      options.push_back(terms_.sequence(terms_.range(quote, quote),
                                        place.records()
                                            ? terms_.make(Kind::kExtra, progress, inside, index)
                                            : terms_.sequence(inside, after_extra(progress, index, kNothing))));
    }
  }
  return terms_.sequence(place.node().d == 0 ? kEmptyText : collection.separator, terms_.choice(std::move(options)));
}

Term Deriver::key(Term progress, std::uint32_t first, std::uint32_t end, std::uint32_t length) {
  const Progress place(terms_, progress);
  const std::vector<Collection::Key>& keys = place.collection().keys;
  const std::uint32_t start = first;
  while (first < end && !place.allows(keys[first].member)) ++first;
  terms_.spend((first - start) / 8);
  if (first == end) return kNothing;
  if (keys[first].text.size() == length) return after_member(progress, keys[first].member);
  return terms_.make(Kind::kKey, progress, first, end, length);
}

Step Deriver::derive_key(const Node& node, char32_t code) {
  const std::vector<Collection::Key>& all = Progress(terms_, node.a).collection().keys;
  const std::span keys(all.begin() + node.b, all.begin() + node.c);
  const auto fitting =
      std::ranges::equal_range(keys, code, {}, [&](const Collection::Key& own) { return own.text[node.d]; });
  if (fitting.empty()) {
    return {kNothing, fitting.begin() == keys.begin() ? 0 : fitting.begin()[-1].text[node.d] + 1,
            fitting.end() == keys.end() ? kLastChar : fitting.end()->text[node.d] - 1};
  }
  const auto first = static_cast<std::uint32_t>(node.b + (fitting.begin() - keys.begin()));
  return {key(node.a, first, first + static_cast<std::uint32_t>(fitting.size()), node.d + 1), code, code};
}

Term Deriver::after_member(Term progress, std::uint32_t member) {
  const Progress place(terms_, progress);
  const Collection::Member& own = place.collection().members[member];
  std::vector<std::uint32_t> seen(place.seen().begin(), place.seen().end());
  seen[0] += own.is_required ? 1 : 0;
  seen.insert(std::upper_bound(seen.begin() + 1, seen.end(), member), member);
  return terms_.sequence(own.value, terms_.make(Kind::kProgress, terms_.make_list(Kind::kSeen, seen), place.node().b,
                                                place.node().c, place.next_count()));
}

Term Deriver::after_extra(Term progress, std::uint32_t extra, Term record) {
  const Progress place(terms_, progress);
  Term texts = place.node().b;
  if (record != kNothing) {
    Term text = kEmptyText, reversed = terms_[record].b;
    for (; terms_[reversed].kind == Kind::kSequence; reversed = terms_[reversed].b)
      text = terms_.sequence(terms_[reversed].a, text);
    texts = terms_.either(texts, terms_.sequence(reversed, text));
  }
  return terms_.sequence(place.collection().extras[extra].value,
                         terms_.make(Kind::kProgress, place.node().a, texts, place.node().c, place.next_count()));
}

Step Deriver::derive_extra(const Node& node, char32_t code) {
  Step next = derive(node.b, code);
  const Term inside = next.rest;
  if (inside == kNothing) return next;
  if (terms_[node.b].kind == Kind::kQuoted) {
    next.rest = inside == kEmptyText ? after_extra(node.a, node.c, terms_[node.b].a)
                                     : terms_.make(Kind::kExtra, node.a, inside, node.c);
    return next;
  }
  const bool may_go_on = takes_any(terms_[inside].a, {0, kLastChar});
  next.rest = terms_.either(may_go_on ? terms_.make(Kind::kExtra, node.a, inside, node.c) : kNothing,
                            terms_.may_end(inside) ? after_extra(node.a, node.c, inside) : kNothing);
  return next;
}

}  // namespace braid::grammar
