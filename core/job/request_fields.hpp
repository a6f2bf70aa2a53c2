#pragma once

#include <bitset>
#include <span>

#include "core/job/field_needs.hpp"
#include "core/job/request.hpp"
#include "core/text/fields.hpp"

// The table that defines each field of a request. JSON, flags, help, digests, policies and open sandboxes all work from
// it, so a new field is a member in request.hpp and a row in request_fields.cpp.
namespace entomb {

// A job is a sandbox and its only command. An open sandbox and each of its commands have requests of their own.
enum class RequestKind { job, sandbox, command };

struct RequestField {
  // Which kinds of request may have the field.
  enum class Scope {
    any,
    sandbox,    // A job or an open sandbox.
    command,    // A job or a command.
    inherited,  // Any. An open sandbox's value is the default for its commands.
    open_sandbox,
    job,
  };

  // Who may give the field when the request names a verb.
  enum class WithVerb {
    caller,
    caller_if_accepted,  // The verb must list it in `accepts`.
    verb_or_accepted,    // The same, and the verb may have it too.
    verb,
  };

  // Its place in the canonical form, from which the digest is made. A field that is added after a release must be
  // `unless_default`, or the keys that are on record would conflict.
  enum class Digest {
    always,
    unless_default,
    concealed,  // The same, and it may hold a secret.
  };

  struct Flag {
    enum class Syntax {
      single,      // The last one counts.
      on,          // It takes no value.
      list,        // Each use adds an item.
      comma_list,  // Each use adds items.
      pairs,       // Each use adds NAME=VALUE.
      special,     // The command line has code for it.
    };
    const char* name;  // Null if the command line gives the field in another way.
    const char* value;
    Syntax syntax;
    const char* help;
  };

  // What follows from the member's type.
  struct Member {
    void (*read)(const Field&, Request&);
    json::value (*write)(const Request&);
    json::object (*schema)();
    bool (*is_default)(const Request&);
    // Lists are joined and maps merged. Any other value is replaced.
    void (*put_over)(const Request& upper, Request& lower);
    // These two are null unless the field is a limit.
    bool (*is_under)(const Request&, const Request& ceilings);
    std::string (*text)(const Request&);
  };

  // The values that a limit may have. Other fields are checked by validate().
  struct Range {
    bool (*holds)(const Limits&) = nullptr;
    const char* problem = nullptr;
  };

  // No column but the last has a default, so a row that leaves one out does not compile.
  constexpr RequestField(std::string_view path, Member member, Scope scope, WithVerb with_verb, FieldNeeds needs,
                         Digest digest, Flag flag, Range range = {nullptr, nullptr})
      : path(path),
        member(member),
        scope(scope),
        with_verb(with_verb),
        needs(needs),
        digest(digest),
        flag(flag),
        range(range) {}

  // Of "limits.wall", these are "limits" and "wall". Of "argv", both are "argv".
  [[nodiscard]] constexpr std::string_view top() const { return path.substr(0, path.find('.')); }
  [[nodiscard]] constexpr std::string_view name() const { return path.substr(path.find('.') + 1); }
  [[nodiscard]] constexpr bool is_nested() const { return top() != path; }
  [[nodiscard]] constexpr bool is_limit() const { return needs.ceiling != FieldNeeds::Ceiling::none; }
  [[nodiscard]] bool belongs_to(RequestKind kind) const;
  // The paths in this field that name something on the host. An empty one names nothing, and is left out.
  void visit_paths(Request& request, const PathVisitor& visit) const;

  std::string_view path;
  Member member;
  Scope scope;
  WithVerb with_verb;
  FieldNeeds needs;
  Digest digest;
  Flag flag;
  Range range;
};

// In the order of the canonical form.
std::span<const RequestField> request_fields();
const RequestField& request_field(std::string_view path);

// A request, and which of its fields were given. A policy judges only those, and a command inherits the rest.
struct GivenRequest {
  // For a request from C++, where a field that has its default counts as left out, unless it is Inherited.
  static GivenRequest from(Request request);

  [[nodiscard]] bool has(const RequestField& field) const;
  [[nodiscard]] bool has(std::string_view path) const { return has(request_field(path)); }
  void mark(const RequestField& field);
  // Returns `lower` with the given fields on top.
  [[nodiscard]] Request over(Request lower) const;
  // Fails if it has a field that this kind of request cannot have.
  [[nodiscard]] Result<> check_scope(RequestKind kind) const;

  // Only if the request has one.
  [[nodiscard]] GivenRequest partner() const { return {*request.partner, given_of_partner}; }

  using Marks = std::bitset<128>;  // One for each row of the table.
  Request request;
  Marks given;
  Marks given_of_partner;
};

// validate(), for any kind of request.
Result<> validate(const Request& request, RequestKind kind);

// The grants that a principal needs for these fields, in the order of the table. A partner's own fields are left out,
// and so are the ceilings. It fails if a value is too malformed to judge.
Result<std::vector<Need>> needs_of(const Request& request);

// The host paths in all fields, and in those of the partner.
void visit_host_paths(Request& request, const PathVisitor& visit);

// Makes an error about a partner's request into one about the job's.
Error as_partners(const Error& error);

// The request for a copy of an open sandbox.
Request as_fork(Request sandbox);

// What the commands of an open sandbox start from.
Request defaults_for_commands(const Request& sandbox);

}  // namespace entomb
