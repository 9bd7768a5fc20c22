// Parses expressions, with Jinja's precedence.
#pragma once

#include <initializer_list>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace braid::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const;
  // `word` is a name or an operator.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void refuse(std::string_view expected) const;

  template <class... Children>
  Node make(Node::Kind kind, std::string name = {}, Children... children) const {
    Node node{.kind = kind, .name = std::move(name), .line = peek().line};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  void adopt(Node& parent, Node child) const;

  // Counts how deep the parser's own calls go.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  Node expression(bool with_conditional = true);
  Node tuple(bool with_conditional = true);  // an expression, or several with commas
  Node target();                             // what `set` and `for` assign to
  Node filter(Node subject);                 // after the "|"

 private:
  Node binary(std::size_t level);
  Node negation();
  Node comparison();
  Node unary(bool with_filters);
  Node primary();
  Node sequence(Node::Kind kind, std::string_view close);
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node subject);
  Node with_arguments(Node call);

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace braid::jinja
