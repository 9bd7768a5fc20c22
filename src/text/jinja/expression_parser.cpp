#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "text/jinja/failure.h"

namespace braid::jinja {
namespace {

using Kind = Node::Kind;

constexpr int kMaxNesting = 100;
constexpr int kMaxHeight = 400;  // a chain of "+" is as high as it is long

// Loosest first. Negation and comparison come between the second and the third.
constexpr std::size_t kSumLevel = 2;
constexpr std::array<std::array<std::string_view, 4>, 6> kLevels{
    {{"or"}, {"and"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : depth_(parser.depth_) {
  if (depth_ == kMaxNesting) raise("line {}: it is nested more than {} deep", parser.peek().line, kMaxNesting);
  ++depth_;
}

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

bool ExpressionParser::sees(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kOperator) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) { return sees(word) && ++next_ > 0; }

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) refuse(fmt::format("'{}'", word));
}

std::string ExpressionParser::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) refuse(description);
  return tokens_[next_++].text;
}

void ExpressionParser::refuse(std::string_view expected) const {
  const Token& token = peek();
  raise("line {}: expected {}, found {}", token.line, expected,
        token.kind == Token::Kind::kEnd      ? "the end of the template"
        : token.kind == Token::Kind::kTagEnd ? "the end of the tag"
                                             : fmt::format("'{}'", printable(token.text, 40)));
}

void ExpressionParser::adopt(Node& parent, Node child) const {
  if (child.height == kMaxHeight) raise("line {}: an expression has more than {} levels", peek().line, kMaxHeight);
  parent.height = std::max(parent.height, child.height + 1);
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::expression(bool with_conditional) {
  const Nesting nesting(*this);
  Node node = binary(0);
  while (with_conditional && accept("if")) {
    node = make(Kind::kConditional, "", std::move(node), binary(0));
    adopt(node, accept("else") ? expression() : Node());
  }
  return node;
}

Node ExpressionParser::tuple(bool with_conditional) {
  Node first = expression(with_conditional);
  if (!sees(",")) return first;
  Node items = make(Kind::kTuple, "", std::move(first));
  while (accept(",") && !sees(")") && peek().kind != Token::Kind::kTagEnd) adopt(items, expression(with_conditional));
  return items;
}

Node ExpressionParser::target() {
  const Nesting nesting(*this);
  Node items = make(Kind::kTuple);
  do {
    if (accept("(")) {
      adopt(items, target());
      expect(")");
      continue;
    }
    Node name = make(Kind::kName, expect(Token::Kind::kName, "a name"));
    adopt(items, accept(".") ? make(Kind::kAttribute, expect(Token::Kind::kName, "a name"), std::move(name)) : name);
  } while (accept(","));
  return items.children.size() == 1 ? std::move(items.children[0]) : std::move(items);
}

Node ExpressionParser::binary(std::size_t level) {
  const auto operand = [&] {
    return level + 1 == kSumLevel ? negation() : level + 1 == kLevels.size() ? unary(true) : binary(level + 1);
  };
  Node node = operand();
  for (;;) {
    const auto found = std::ranges::find_if(kLevels[level], [&](std::string_view word) { return accept(word); });
    if (found == kLevels[level].end()) return node;
    node = make(Kind::kBinary, std::string(*found), std::move(node), operand());
  }
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting(*this);
  return make(Kind::kUnary, "not", negation());
}

Node ExpressionParser::comparison() {
  constexpr std::array<std::string_view, 7> kComparisons{"==", "!=", "<", "<=", ">", ">=", "in"};
  Node chain = make(Kind::kComparison, "", binary(kSumLevel));
  for (;;) {
    const bool is_negated = sees("in", 1) && accept("not");
    const auto found = std::ranges::find_if(kComparisons, [&](std::string_view word) { return accept(word); });
    if (found == kComparisons.end())
      return chain.children.size() == 1 ? std::move(chain.children[0]) : std::move(chain);
    adopt(chain, make(Kind::kUnary, is_negated ? "not in" : std::string(*found), binary(kSumLevel)));
  }
}

Node ExpressionParser::unary(bool with_filters) {
  Node node;
  if (sees("-") || sees("+")) {
    const Nesting nesting(*this);
    std::string sign = expect(Token::Kind::kOperator, "a sign");
    node = make(Kind::kUnary, std::move(sign), unary(false));
  } else {
    node = postfix(primary());
  }
  while (with_filters && (sees("|") || sees("is")))
    node = accept("|") ? filter(std::move(node)) : test(std::move(node));
  return node;
}

Node ExpressionParser::primary() {
  if (accept("[")) return sequence(Kind::kList, "]");
  if (accept("{")) return sequence(Kind::kDict, "}");
  if (accept("(")) {
    Node inner = sees(")") ? make(Kind::kTuple) : tuple();
    expect(")");
    return inner;
  }
  Node node = make(Kind::kLiteral);
  const Token::Kind kind = peek().kind;
  if (kind == Token::Kind::kString) {
    Text text;
    while (peek().kind == kind) text += expect(kind, "a string");
    node.literal = std::move(text);
  } else if (kind == Token::Kind::kInteger || kind == Token::Kind::kFloat) {
    const std::string& digits = peek().text;
    const auto read = [&](auto number) {
      if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc())
        refuse("a smaller number");
      return number;
    };
    node.literal = kind == Token::Kind::kFloat ? Value(read(0.0)) : Value(Integer{read(std::uint64_t{0})});
    ++next_;
  } else if (accept("true") || accept("True")) {
    node.literal = true;
  } else if (accept("false") || accept("False")) {
    node.literal = false;
  } else if (accept("none") || accept("None")) {
    node.literal = nullptr;
  } else {
    node = make(Kind::kName, expect(Token::Kind::kName, "an expression"));
  }
  return node;
}

Node ExpressionParser::sequence(Node::Kind kind, std::string_view close) {
  Node node = make(kind);
  while (!accept(close)) {
    adopt(node, expression());
    if (kind == Kind::kDict) {
      expect(":");
      adopt(node, expression());
    }
    if (!sees(close)) expect(",");
  }
  return node;
}

Node ExpressionParser::postfix(Node node) {
  for (;;) {
    if (accept(".")) {
      node = peek().kind == Token::Kind::kInteger
                 ? make(Kind::kSubscript, "", std::move(node), primary())
                 : make(Kind::kAttribute, expect(Token::Kind::kName, "a name"), std::move(node));
    } else if (accept("[")) {
      node = subscript(std::move(node));
    } else if (sees("(")) {
      node = with_arguments(make(Kind::kCall, "", std::move(node)));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  const auto bound = [&] { return sees(":") || sees("]") ? Node() : expression(); };
  Node node = make(Kind::kSubscript, "", std::move(object), bound());
  if (accept(":")) {
    node.kind = Kind::kSlice;
    adopt(node, bound());
    adopt(node, accept(":") ? bound() : Node());
  }
  expect("]");
  return node;
}

Node ExpressionParser::filter(Node subject) {
  Node node = make(Kind::kFilter, expect(Token::Kind::kName, "a filter"), std::move(subject));
  return sees("(") ? with_arguments(std::move(node)) : std::move(node);
}

// A test's one argument needs no brackets: "x is divisibleby 3".
Node ExpressionParser::test(Node subject) {
  expect("is");
  const bool is_negated = accept("not");
  Node node = make(Kind::kTest, expect(Token::Kind::kName, "a test"), std::move(subject));
  const bool sees_value =
      peek().kind == Token::Kind::kOperator ? sees("[") || sees("{") : peek().kind != Token::Kind::kTagEnd;
  if (sees("(")) {
    node = with_arguments(std::move(node));
  } else if (sees_value && !sees("else") && !sees("or") && !sees("and") && !sees("if")) {
    adopt(node, postfix(primary()));
  }
  return is_negated ? make(Kind::kUnary, "not", std::move(node)) : std::move(node);
}

Node ExpressionParser::with_arguments(Node call) {
  expect("(");
  while (!accept(")")) {
    const bool is_named = peek().kind == Token::Kind::kName && sees("=", 1);
    if (is_named || sees("*") || sees("**")) {
      std::string name = peek().text;
      next_ += is_named ? 2 : 1;
      adopt(call, make(is_named ? Kind::kNamed : Kind::kSpread, std::move(name), expression()));
    } else {
      adopt(call, expression());
    }
    if (!sees(")")) expect(",");
  }
  return call;
}

}  // namespace braid::jinja
