// Seeded damage for the fuzz tests. BRAID_FUZZ_ROUNDS asks for a longer run.
#pragma once

#include <cstdlib>
#include <random>
#include <string>
#include <string_view>

namespace braid::test {

inline int fuzz_rounds() {
  const char* const asked = std::getenv("BRAID_FUZZ_ROUNDS");
  return asked != nullptr ? std::stoi(asked) : 300;
}

class Dice {
 public:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  template <class List>
  const auto& one_of(const List& list) {
    return list[below(list.size())];
  }

  // Drops, repeats or inserts a few stretches. ASCII stays ASCII.
  template <class Words>
  std::string mangle(std::string text, const Words& words) {
    for (std::size_t changes = below(4); changes > 0; --changes) {
      const std::size_t at = below(text.size() + 1), kind = below(3);
      if (kind == 0) text.erase(at, below(12));
      if (kind == 1) text.insert(at, text.substr(below(text.size() + 1), below(30)));
      if (kind == 2) text.insert(at, one_of(words));
    }
    return text;
  }

 private:
  std::mt19937_64 random_{1};
};

}  // namespace braid::test
