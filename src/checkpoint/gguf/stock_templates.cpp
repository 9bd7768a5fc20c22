#include "checkpoint/gguf/stock_templates.h"

#include <algorithm>

#include "base/json.h"
#include "base/log.h"

namespace braid::gguf {
namespace {

constexpr std::string_view kGemma3Template = R"(
{{- bos_token }}
{%- for message in messages if message.role in ['user', 'assistant'] %}
  {{- '<start_of_turn>' ~ ('user' if message.role == 'user' else 'model') ~ '\n' }}
  {{- message.content|trim ~ '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %})";

constexpr std::string_view kGemma4Template = R"(
{%- macro value(item) %}
  {%- if item is string %}{{ '<|"|>' ~ item ~ '<|"|>' }}
  {%- elif item is mapping %}{
    {%- for key, own in item|dictsort %}{{ (',' if not loop.first else '') ~ key ~ ':' ~ value(own) }}{% endfor %}}
  {%- elif item is sequence %}[{% for own in item %}{{ (',' if not loop.first else '') ~ value(own) }}{% endfor %}]
  {%- else %}{{ item|tojson }}{% endif %}
{%- endmacro %}
{%- macro schema(item) %}
  {%- if item is mapping %}{
    {%- for key, own in item|dictsort if key not in ['$schema', 'additionalProperties', 'title'] %}
      {{- (',' if not loop.first else '') ~ key ~ ':' }}
      {%- if key == 'properties' and own is mapping %}{
        {%- for name, inner in own|dictsort %}{{ (',' if not loop.first else '') ~ name ~ ':' ~ schema(inner) }}
        {%- endfor %}}
      {%- elif key == 'items' %}{{ schema(own) }}
      {%- else %}{{ value(own|upper if key == 'type' and own is string else own) }}{% endif %}
    {%- endfor %}}
  {%- else %}{{ value(item) }}{% endif %}
{%- endmacro %}
{{- bos_token }}
{%- set has_system = messages[0].role == 'system' %}
{%- if has_system or tools or enable_thinking %}
  {{- '<|turn>system\n' ~ ('<|think|>\n' if enable_thinking else '') ~ (messages[0].content|trim if has_system else '') }}
  {%- for tool in tools or [] %}
    {%- set function = tool.function or tool %}
    {{- '<|tool>declaration:' ~ function.name ~ '{description:' ~ value(function.description or '') }}
    {{- (',parameters:' ~ schema(function.parameters) if function.parameters else '') ~ '}<tool|>' }}
  {%- endfor %}
  {{- '<turn|>\n' }}
{%- endif %}
{%- set state = namespace(question=-1, is_open=false, calls=[], results=0) %}
{%- for message in messages %}{% if message.role == 'user' %}{% set state.question = loop.index0 %}{% endif %}{% endfor %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {%- set name = state.calls[state.results].function.name if state.results < state.calls|length else 'unknown' %}
    {%- set state.results = state.results + 1 %}
    {{- '<|tool_response>response:' ~ name ~ value({'value': message.content}) ~ '<tool_response|>' }}
  {%- elif message.role == 'assistant' %}
    {{- '<|turn>model\n' if not state.is_open else '' }}
    {%- if message.reasoning_content and loop.index0 > state.question %}
      {{- '<|channel>thought\n' ~ message.reasoning_content ~ '\n<channel|>' }}
    {%- endif %}
    {{- message.content|trim }}
    {%- set state.calls = message.tool_calls or [] %}{% set state.results = 0 %}
    {%- set state.is_open = state.calls|length > 0 %}
    {%- for call in state.calls %}
      {{- '<|tool_call>call:' ~ call.function.name ~ value(call.function.arguments) ~ '<tool_call|>' }}
    {%- endfor %}
    {{- '<turn|>\n' if not state.is_open else '' }}
  {%- elif not (loop.first and has_system) %}
    {{- ('<turn|>\n' if state.is_open else '') ~ '<|turn>' ~ message.role ~ '\n' ~ message.content|trim ~ '<turn|>\n' }}
    {%- set state.is_open = false %}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt and not state.is_open %}
  {{- '<|turn>model\n' ~ ('<|channel>thought\n<channel|>' if closes_thought and not enable_thinking else '') }}
{%- endif %})";

constexpr std::string_view kChannelTemplate = R"(
{%- macro type_of(item) %}
  {%- if item is not mapping %}any
  {%- elif item.enum %}{{ item.enum|map('tojson')|join(' | ') }}
  {%- elif item.oneOf or item.anyOf %}
    {%- for own in item.oneOf or item.anyOf %}{{ (' | ' if not loop.first else '') ~ type_of(own) }}{% endfor %}
  {%- elif item.type == 'array' %}{{ type_of(item.get('items')) }}[]
  {%- elif item.type == 'object' and item.properties %}{{ members(item) }}
  {%- elif item.type is string %}{{ 'number' if item.type == 'integer' else item.type }}
  {%- else %}{{ item.type|join(' | ') if item.type else 'any' }}{% endif %}
{%- endmacro %}
{%- macro members(item) %}
  {{- '{\n' }}
  {%- for name, own in item.properties|items %}
    {{- '// ' ~ own.description ~ '\n' if own.description else '' }}
    {{- name ~ ('' if name in (item.required or []) else '?') ~ ': ' ~ type_of(own) ~ ',' }}
    {{- (' // default: ' ~ own.default|tojson if own.default is defined else '') ~ '\n' }}
  {%- endfor %}}
{%- endmacro %}
{{- '<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.\nKnowledge cutoff: 2024-06\n' }}
{{- 'Current date: ' ~ strftime_now('%Y-%m-%d') ~ '\n\nReasoning: ' ~ (reasoning_effort or 'medium') ~ '\n\n' }}
{{- '# Valid channels: analysis, commentary, final. Channel must be included for every message.' }}
{{- "\nCalls to these tools must go to the commentary channel: 'functions'." if tools else '' }}
{{- '<|end|>' }}
{%- set instructions = messages[0].content if messages[0].role == 'system' else '' %}
{%- if instructions or tools %}
  {{- '<|start|>developer<|message|>' ~ ('# Instructions\n\n' ~ instructions ~ '\n\n' if instructions else '') }}
  {%- for tool in tools or [] %}
    {%- set function = tool.function or tool %}
    {{- '# Tools\n\n## functions\n\nnamespace functions {\n\n' if loop.first else '' }}
    {{- ('// ' ~ function.description ~ '\n' if function.description else '') ~ 'type ' ~ function.name ~ ' = (' }}
    {{- '_: ' ~ members(function.parameters) if function.parameters and function.parameters.properties else '' }}
    {{- ') => any;\n\n' ~ ('} // namespace functions' if loop.last else '') }}
  {%- endfor %}
  {{- '<|end|>' }}
{%- endif %}
{%- set state = namespace(answer=-1, name=none) %}
{%- for message in messages %}
  {%- if message.role == 'assistant' and not message.tool_calls %}{% set state.answer = loop.index0 %}{% endif %}
{%- endfor %}
{%- for message in messages %}
  {%- if message.role == 'user' %}
    {{- '<|start|>user<|message|>' ~ message.content ~ '<|end|>' }}
  {%- elif message.role == 'tool' %}
    {%- if state.name is none %}{{ raise_exception('A result must follow a call.') }}{% endif %}
    {{- '<|start|>functions.' ~ state.name ~ ' to=assistant<|channel|>commentary<|message|>' ~ message.content ~ '<|end|>' }}
  {%- elif message.tool_calls %}
    {%- set thinking = message.thinking if loop.index0 > state.answer else '' %}
    {%- for channel, text in [('analysis', thinking), ('commentary', message.content)] %}
      {%- if text %}
        {{- '<|start|>assistant<|channel|>' ~ channel ~ '<|message|>' ~ text ~ '<|end|>' }}
      {%- endif %}
    {%- endfor %}
    {%- set state.name = message.tool_calls[0].function.name %}
    {{- '<|start|>assistant to=functions.' ~ state.name ~ '<|channel|>commentary json<|message|>' }}
    {{- message.tool_calls[0].function.arguments|tojson ~ '<|call|>' }}
  {%- elif message.role == 'assistant' %}
    {{- '<|start|>assistant<|channel|>final<|message|>' ~ message.content ~ '<|end|>' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|start|>assistant{% endif %})";

// It leaves tools to braid, which writes them as text in the format that a comment names.
constexpr std::string_view kChatMlTemplate = R"(
{{- bos_token if adds_bos else '' }}
{%- for message in messages if message.role != 'tool' %}
  {{- '<|im_start|>' ~ message.role ~ '\n' ~ message.content ~ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

constexpr std::string_view kOpenedThought = R"({# <tool_call> <function= #}
{%- if add_generation_prompt %}{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}{% endif %})";

// llama.cpp's converter always writes the first of these keys, and never the others.
bool is_from_ollama(const Config& metadata) {
  return !metadata.has("general.name") || metadata.has("general.parameter_count") ||
         metadata.has("tokenizer.ggml.eos_token_ids") || metadata.has("tokenizer.ggml.add_padding_token");
}

std::string choose_template(const Config& metadata) {
  const Json& tokens = *metadata.raw("tokenizer.ggml.tokens");
  const auto has = [&](const char* tag) { return std::ranges::find(tokens, Json(tag)) != tokens.end(); };
  const std::string architecture = metadata.text_or("general.architecture", "");
  if (has("<|turn>")) {
    // The small models, which have inputs for each layer, are not shown an empty thought.
    const bool is_large = metadata.count(architecture + ".embedding_length_per_layer_input") == 0;
    return (is_large ? "{% set closes_thought = true %}" : "") + std::string(kGemma4Template);
  }
  if (has("<start_of_turn>")) return std::string(kGemma3Template);
  if (has("<|return|>")) return std::string(kChannelTemplate);
  if (!has("<|im_start|>")) return "";
  std::string source(kChatMlTemplate);
  if (architecture.starts_with("qwen35") || architecture.starts_with("qwen4") || architecture.starts_with("nemotron"))
    return source.append(kOpenedThought);
  if (has("<|tool_call_start|>")) source = "{% set adds_bos = true %}{# <|tool_call_start|> #}" + source;
  return has("</think>") ? source + "{# </think> #}" : source;
}

}  // namespace

std::string find_stock_template(const Config& metadata) {
  std::string source = is_from_ollama(metadata) ? choose_template(metadata) : "";
  if (!source.empty())
    log(LogLevel::kInfo, "the GGUF file has no chat template, so braid uses its own for this family");
  return source;
}

}  // namespace braid::gguf
