#include "core/job/request_fields.hpp"

#include <algorithm>
#include <boost/pfr/tuple_size.hpp>

#include "core/base/format.hpp"
#include "core/job/field_schemas.hpp"
#include "core/job/field_types.hpp"

namespace entomb {
namespace {

// A member of the request itself, or of one of its parts. Writing to a member of the repo brings the repo into being.
template <class T>
T& value_in(Request& request, T Request::* member) {
  return request.*member;
}
template <class T>
T& value_in(Request& request, T Limits::* member) {
  return request.limits.*member;
}
template <class T>
T& value_in(Request& request, T Network::* member) {
  return request.network.*member;
}
template <class T>
T& value_in(Request& request, T Warm::* member) {
  return request.warm.*member;
}
template <class T>
T& value_in(Request& request, T Repo::* member) {
  return (request.repo ? *request.repo : request.repo.emplace()).*member;
}

const Request& default_request() {
  static const Request request{.repo = Repo()};
  return request;
}

template <class T, class Part>
const T& value_in(const Request& request, T Part::* member) {
  const bool is_absent = std::same_as<Part, Repo> && !request.repo;
  return value_in(const_cast<Request&>(is_absent ? default_request() : request), member);
}

template <auto pointer>
constexpr RequestField::Member member() {
  return {
      .read = [](const Field& field, Request& request) { field_types::read(field, value_in(request, pointer)); },
      .write = [](const Request& request) { return field_types::write(value_in(request, pointer)); },
      .schema = [] { return field_types::schema(value_in(default_request(), pointer)); },
      .is_default =
          [](const Request& request) {
            return field_types::is_default(value_in(request, pointer), value_in(default_request(), pointer));
          },
      .put_over = [](const Request& upper,
                     Request& lower) { field_types::put_over(value_in(upper, pointer), value_in(lower, pointer)); }};
}

template <auto pointer>
constexpr RequestField::Member limit_member() {
  RequestField::Member limit = member<pointer>();
  limit.is_under = [](const Request& request, const Request& ceilings) {
    return field_types::is_under(request.limits.*pointer, ceilings.limits.*pointer);
  };
  limit.text = [](const Request& request) { return field_types::text(request.limits.*pointer); };
  return limit;
}

constexpr RequestField::Member read_by(RequestField::Member member, void (*read)(const Field&, Request&)) {
  member.read = read;
  return member;
}

void read_stack_limit(const Field& field, Request& request) { field_types::read_stack(field, request.limits.stack); }

void read_url(const Field& field, Request& request) {
  field_types::read_repo_url(field, value_in(request, &Repo::url));
}

namespace table {

using namespace field_needs;
using enum RequestField::Scope;
using enum RequestField::WithVerb;
using enum RequestField::Digest;
using enum RequestField::Flag::Syntax;
using L = const Limits&;

constexpr const char* above_zero = "must be above zero";

// clang-format off
constexpr RequestField rows[] = {
  {"argv", member<&Request::argv>(), command, verb, needs(own_argv), unless_default,
   {nullptr, nullptr, special, nullptr}},
  {"verb", member<&Request::verb>(), any, caller, needs(named_verb), unless_default,
   {"--verb", "NAME", single, "Run this verb of the server's policy, in place of ARGV"}},
  {"params", member<&Request::params>(), command, caller, no_grant, unless_default,
   {"--param", "NAME=VALUE", pairs, "One of the verb's parameters"}},
  {"env", member<&Request::env>(), inherited, verb_or_accepted, verbs_secret, concealed,
   {"--env", "NAME[=VALUE]", pairs, "Set a variable; NAME alone passes yours"}},
  {"cwd", member<&Request::cwd>(), inherited, verb_or_accepted, no_grant, unless_default,
   {"--cwd", "DIR", single, "Start in this folder of the workspace, the home or the image"}},
  {"stdin", member<&Request::standard_input>(), command, caller_if_accepted, needs(stdin_path), concealed,
   {"--stdin", "FILE|-", special, "Standard input (default: none)"}},
  {"inputs", member<&Request::inputs>(), sandbox, caller_if_accepted, needs(input_paths), unless_default,
   {"--input", "PATH[:TO]", special, "Copy a file or a folder into the workspace"}},
  {"exclude", member<&Request::exclude>(), sandbox, caller_if_accepted, no_grant, unless_default,
   {"--exclude", "GLOB", list, "Leave these out of input folders"}},
  {"mounts", member<&Request::mounts>(), sandbox, verb, needs(mount_paths), unless_default,
   {"--mount", "FROM[:TO]", special, "Show a host file or folder, read-only"}},
  {"overlays", member<&Request::overlays>(), sandbox, verb, needs(overlay_paths), unless_default,
   {"--overlay", "FROM[:TO]", special, "Show a host folder, writable; the writes stay in the job"}},

  {"repo.url", read_by(member<&Repo::url>(), read_url), sandbox, caller, needs(remote_repo, repo_path), always,
   {"--repo", "PATH|URL", single, "Check this git repository out into the workspace"}},
  {"repo.ref", member<&Repo::ref>(), sandbox, caller, no_grant, always,
   {"--ref", "REF", single, "Its branch, tag or commit (HEAD)"}},
  {"repo.depth", member<&Repo::depth>(), sandbox, caller, no_grant, always,
   {"--depth", "COUNT", single, "Commits of history (all)"}},
  {"repo.submodules", member<&Repo::submodules>(), sandbox, caller, needs(whole_repo_host), always,
   {"--submodules", nullptr, on, "Check its submodules out too"}},
  {"repo.overlay", member<&Repo::overlay>(), sandbox, caller, no_grant, always,
   {"--repo-overlay", nullptr, on, "Overlay the checkout instead of copying it; folders then cannot be renamed"}},
  {"repo.credential", member<&Repo::credential>(), sandbox, caller, needs(repo_credential_path), unless_default,
   {"--repo-credential", "FILE", single, "Holds USER:SECRET or a token, for the fetch alone"}},
  {"repo.addresses", member<&Repo::addresses>(), sandbox, caller, needs(repo_addresses), unless_default,
   {"--repo-address", "IP", list, "A private address that the fetch may find its host at"}},
  {"repo.refs", member<&Repo::refs>(), sandbox, caller, no_grant, unless_default,
   {"--with-ref", "REF", list, "A further branch, tag or commit for the checkout to know, such as origin/main"}},

  {"scratch", member<&Request::scratch>(), sandbox, verb, needs(scratch_path), unless_default,
   {"--scratch", "DIR", single, "Put the workspace on disk, in a folder beneath DIR"}},
  {"collect", member<&Request::collect>(), sandbox, verb_or_accepted, no_grant, unless_default,
   {"--collect", "GLOB", list, "Quarantine these files at the end; '~/...' is the job's home"}},
  {"diff", member<&Request::diff>(), sandbox, verb_or_accepted, no_grant, unless_default,
   {"--diff", nullptr, on, "Quarantine the changes to the checkout, as changes.patch"}},
  {"network.allow", member<&Network::allow>(), sandbox, verb_or_accepted, needs(each_rule), unless_default,
   {"--allow", "RULE", comma_list, "Let the job reach HOST:PORT, HOST:*, *.NAME:PORT, or every public address: public"}},
  {"network.group", member<&Network::group>(), sandbox, verb_or_accepted, needs(named_group), unless_default,
   {"--group", "NAME", single, "Reach your other sandboxes in this group by their host names, and be reached"}},
  {"network.hostname", member<&Network::hostname>(), sandbox, verb_or_accepted, no_grant, unless_default,
   {"--hostname", "NAME", single, "The sandbox's host name (entomb)"}},
  {"network.no_variables", member<&Network::no_variables>(), sandbox, verb_or_accepted, no_grant, unless_default,
   {"--no-network-variables", nullptr, on, "Set no variables for the proxy or for certificates, as under Docker"}},

  {"limits.wall", limit_member<&Limits::wall>(), inherited, verb_or_accepted, ceiling, always,
   {"--wall", "TIME", single, "Elapsed time"},
   {[](L limits) { return limits.wall > Duration(); }, above_zero}},
  {"limits.memory", limit_member<&Limits::memory>(), inherited, verb_or_accepted, ceiling, always,
   {"--memory", "SIZE", single, "Memory of the whole tree, with its files unless those are on disk"},
   {[](L limits) { return limits.memory >= mebibytes(1); }, "must be at least 1MiB; a bare number is bytes"}},
  {"limits.pids", limit_member<&Limits::pids>(), inherited, verb_or_accepted, ceiling, always,
   {"--pids", "COUNT", single, "Processes and threads"},
   {[](L limits) { return limits.pids >= 1 && limits.pids <= 1 << 22; }, "must be from 1 to 4194304"}},
  {"limits.stack", read_by(limit_member<&Limits::stack>(), read_stack_limit), inherited, verb_or_accepted,
   command_ceiling, always,
   {"--stack", "SIZE", single, "Each process's main stack, or unlimited; the job may raise only the default"},
   {[](L limits) { return limits.stack >= kibibytes(64); }, "must be at least 64KiB; a bare number is bytes"}},
  {"limits.workspace", limit_member<&Limits::workspace>(), sandbox, verb_or_accepted, ceiling, always,
   {"--workspace", "SIZE", single, "Bytes that the job can write"},
   {[](L limits) { return limits.workspace >= kibibytes(4); }, "must be at least 4KiB"}},
  {"limits.files", limit_member<&Limits::files>(), sandbox, verb_or_accepted, ceiling, always,
   {"--files", "COUNT", single, "Files and folders that it can make"},
   {[](L limits) { return limits.files >= 1 && limits.files <= 1 << 30; }, "must be from 1 to 1073741824"}},
  {"limits.on_output_limit", limit_member<&Limits::on_output_limit>(), inherited, verb_or_accepted, command_ceiling,
   always, {"--on-output-limit", "ACTION", single, "truncate or kill"}},
  {"limits.on_memory_limit", limit_member<&Limits::on_memory_limit>(), inherited, verb_or_accepted, command_ceiling,
   unless_default, {"--on-memory-limit", "ACTION", single, "kill the whole tree, or kill_process for the largest alone"}},
  {"limits.artifacts", limit_member<&Limits::artifacts>(), sandbox, verb_or_accepted, ceiling, always,
   {"--artifacts", "SIZE", single, "Bytes collected"}},
  {"limits.artifact_files", limit_member<&Limits::artifact_files>(), sandbox, verb_or_accepted, ceiling, always,
   {"--artifact-files", "COUNT", single, "Files collected"},
   {[](L limits) { return limits.artifact_files <= 100'000; }, "must be at most 100000"}},
  {"limits.grace", limit_member<&Limits::grace>(), inherited, verb_or_accepted, command_ceiling, always,
   {"--grace", "TIME", single, "Between SIGTERM and SIGKILL"},
   {[](L limits) { return limits.grace >= Duration(); }, "is negative"}},
  {"limits.cpu", limit_member<&Limits::cpu>(), inherited, verb_or_accepted, command_ceiling, unless_default,
   {"--cpu", "TIME", single, "CPU time of the whole tree, with its unit"},
   {[](L limits) { return !limits.cpu || *limits.cpu > Duration(); }, above_zero}},
  {"limits.output", limit_member<&Limits::output>(), inherited, verb_or_accepted, command_ceiling, unless_default,
   {"--output", "SIZE", single, "Bytes kept of each stream, half head and half tail"},
   {[](L limits) { return limits.kept_output() <= mebibytes(512); },
    "must be at most 512MiB; write larger output to a file"}},
  {"limits.cores", limit_member<&Limits::cores>(), sandbox, verb_or_accepted, ceiling, unless_default,
   {"--cores", "LIST", single, "Pin the job to these cores, such as 0,2-3"},
   {[](L limits) { return std::ranges::all_of(limits.cores, [](unsigned core) { return core < 1024; }); },
    "must be below 1024"}},
  {"limits.connections", limit_member<&Limits::connections>(), sandbox, verb_or_accepted, ceiling, unless_default,
   {"--connections", "COUNT", single, "Network connections at once"},
   {[](L limits) { return limits.connections >= 1 && limits.connections <= 4096; }, "must be from 1 to 4096"}},
  {"limits.traffic", limit_member<&Limits::traffic>(), sandbox, verb_or_accepted, ceiling, unless_default,
   {"--traffic", "SIZE", single, "Bytes over the network, both ways together"}},
  {"limits.linger", limit_member<&Limits::linger>(), inherited, verb_or_accepted, command_ceiling, unless_default,
   {"--linger", "TIME", single, "After a command in a sandbox exits, wait this long for the end of its output"},
   {[](L limits) { return limits.linger >= Duration(); }, "is negative"}},
  {"limits.idle", limit_member<&Limits::idle>(), open_sandbox, verb_or_accepted, ceiling, unless_default,
   {"--idle", "TIME", single, "Close the sandbox once no command has run for this long"},
   {[](L limits) { return limits.idle > Duration(); }, above_zero}},
  {"limits.disk", limit_member<&Limits::disk>(), sandbox, verb_or_accepted, ceiling, unless_default,
   {"--disk", "SIZE", single, "Keep what the job writes on disk and not in memory, up to this size"},
   {[](L limits) { return limits.disk == Size() || limits.disk >= mebibytes(1); },
    "must be at least 1MiB; a bare number is bytes"}},
  {"limits.cpus", limit_member<&Limits::cpus>(), sandbox, verb_or_accepted, ceiling, unless_default,
   {"--cpus", "NUMBER", single, "How many processors' time the job may use in each tenth of a second, such as 1.5"}},

  {"waive", member<&Request::waive>(), sandbox, verb, needs(each_waiver), unless_default,
   {"--waive", "CONTROL", comma_list,
    "Run even if the host cannot enforce memory, pids, cpu, cpus, workspace, files or users"}},
  {"key", member<&Request::key>(), sandbox, caller, no_grant, unless_default,
   {"--key", "KEY", single, "Run at most once under this key; needs --socket or --state"}},
  // It chooses whose grants apply, so Authority::of() has judged it before any other field.
  {"principal", member<&Request::principal>(), any, caller, no_grant, unless_default,
   {nullptr, nullptr, special, nullptr}},
  {"labels", member<&Request::labels>(), any, caller, no_grant, unless_default,
   {"--label", "KEY=VALUE", pairs, "Carried into the result"}},
  {"explain", member<&Request::explain>(), sandbox, verb_or_accepted, no_grant, unless_default,
   {"--explain", nullptr, on, "List the paths, calls and connections that the sandbox kept from the job"}},
  {"warm.python", member<&Warm::python>(), job, verb_or_accepted, needs(each_module), unless_default,
   {"--warm-python", "MODULES", comma_list, "Start Python with these modules already imported"}},

  {"image", member<&Request::image>(), sandbox, verb, needs(named_image, image_path), unless_default,
   {"--image", "REF", single, "The root: a stored name, ./FOLDER, oci:PATH:TAG, docker-archive:FILE or docker://NAME"}},
  {"image_credential", member<&Request::image_credential>(), sandbox, verb, needs(image_credential_path),
   unless_default, {"--image-credential", "FILE", single, "Holds USER:SECRET, for the pull alone"}},
  {"image_addresses", member<&Request::image_addresses>(), sandbox, verb, needs_at_first(registry_addresses),
   unless_default, {"--image-address", "IP", list, "A private address that the pull may find its registry at"}},
  {"user", member<&Request::user>(), inherited, verb, needs(root_user), unless_default,
   {"--user", "NAME|UID[:GID]", single, "Be this user of the image; with any but job, the sandbox is a whole machine"}},
  {"save", member<&Request::save>(), sandbox, caller_if_accepted, needs(saved_name), unless_default,
   {"--save", "NAME", single, "If the job exits 0, store its files as an image"}},
  {"caches", member<&Request::caches>(), sandbox, verb, needs(each_cache), unless_default,
   {"--cache", "[OWNER/]NAME:PATH[:MODE]", special, "A folder that lasts from job to job; MODE is ro or private"}},
  {"volumes", member<&Request::volumes>(), sandbox, verb, needs(each_volume), unless_default,
   {"--volume", "NAME:PATH[:ro]", special, "A folder that your sandboxes share while any has it; needs --disk"}},
  {"discard", member<&Request::discard>(), command, verb_or_accepted, no_grant, unless_default,
   {"--discard", "STREAMS", comma_list, "Send stdout, stderr or both to /dev/null"}},
  {"stdout_artifact", member<&Request::stdout_artifact>(), job, verb_or_accepted, no_grant, unless_default,
   {"--stdout-artifact", "NAME", single, "Store stdout in quarantine under this name, up to --artifacts"}},
  {"partner", member<&Request::partner>(), job, caller_if_accepted, needs(a_partner), concealed,
   {"--partner", "FILE", special, "The request of a second job; each one's stdout is the other's stdin"}},
  {"transcript", member<&Request::transcript>(), job, verb_or_accepted, no_grant, unless_default,
   {"--transcript", nullptr, on, "Keep what the job and its partner say, as the job's stdout"}},
  {"ends_with_partner", member<&Request::ends_with_partner>(), job, caller, no_grant, unless_default,
   {"--ends-with-partner", nullptr, on, "Cancel the job if it outlives its partner by more than its grace"}},
  {"terminal", member<&Request::terminal>(), command, verb_or_accepted, no_grant, unless_default,
   {"-t,--terminal", nullptr, special, "Give the command a terminal; with -i, Ctrl-] three times ends it"}},
  {"preload", member<&Request::preload>(), sandbox, verb, needs(preload_paths), unless_default,
   {"--preload", "PATH", list, "Read a host file or folder into the page cache first, outside the job's memory"}},
};
// clang-format on

// Four members of Request are the parts that hold the others, and only a policy sets `hard_stack`.
using boost::pfr::tuple_size_v;
static_assert(std::size(rows) == tuple_size_v<Request> - 4 + tuple_size_v<Repo> + tuple_size_v<Network> +
                                     tuple_size_v<Warm> + tuple_size_v<Limits> - 1,
              "each member of a request needs a row");
static_assert(std::ranges::all_of(rows,
                                  [](const RequestField& row) { return row.is_limit() == (row.top() == "limits"); }),
              "each limit needs a ceiling, and nothing else can have one");
static_assert(std::size(rows) <= decltype(GivenRequest::given)().size());

}  // namespace table

size_t row_of(const RequestField& field) { return static_cast<size_t>(&field - table::rows); }

}  // namespace

std::span<const RequestField> request_fields() { return table::rows; }

const RequestField& request_field(std::string_view path) {
  const RequestField* const found = std::ranges::find(table::rows, path, &RequestField::path);
  require(found != std::end(table::rows), "a request has no such field");
  return *found;
}

bool RequestField::belongs_to(RequestKind kind) const {
  if (scope == Scope::sandbox) return kind != RequestKind::command;
  if (scope == Scope::command) return kind != RequestKind::sandbox;
  if (scope == Scope::job) return kind == RequestKind::job;
  return scope != Scope::open_sandbox || kind == RequestKind::sandbox;
}

void RequestField::visit_paths(Request& request, const PathVisitor& visit) const {
  if (needs.visit_paths == nullptr) return;
  needs.visit_paths(request, [&](HostAccess::Use use, std::string& host_path) {
    if (!host_path.empty()) visit(use, host_path);
  });
}

GivenRequest GivenRequest::from(Request request) {
  GivenRequest whole{std::move(request)};
  for (const RequestField& field : request_fields()) {
    if (!field.member.is_default(whole.request)) whole.mark(field);
  }
  if (whole.request.partner) whole.given_of_partner = from(*whole.request.partner).given;
  return whole;
}

bool GivenRequest::has(const RequestField& field) const { return given[row_of(field)]; }
void GivenRequest::mark(const RequestField& field) { given.set(row_of(field)); }

Request GivenRequest::over(Request lower) const {
  for (const RequestField& field : request_fields()) {
    if (has(field)) field.member.put_over(request, lower);
  }
  return lower;
}

Result<> GivenRequest::check_scope(RequestKind kind) const {
  constexpr const char* problems[] = {"only an open sandbox has it", "belongs to a command; give it to exec",
                                      "belongs to the sandbox; give it to open"};
  for (const RequestField& field : request_fields()) {
    if (!has(field) || field.belongs_to(kind)) continue;
    const bool is_for_jobs = field.scope == RequestField::Scope::job;
    return invalid_field(field.path, is_for_jobs ? "only a job has it" : problems[static_cast<size_t>(kind)]);
  }
  const Result<> of_partner = request.partner ? partner().check_scope(RequestKind::job) : success();
  return of_partner ? of_partner : as_partners(of_partner.error());
}

Error as_partners(const Error& error) {
  Error renamed = error;
  renamed.field.insert(0, error.field.empty() ? "partner" : "partner.");
  renamed.message.insert(0, error.field.empty() ? "partner: " : "partner.");
  return renamed;
}

Result<std::vector<Need>> needs_of(const Request& request) {
  std::vector<Need> all;
  for (const RequestField& field : request_fields()) {
    if (field.member.is_default(request)) continue;
    if (field.needs.list_grants != nullptr) {
      ENTOMB_LET(std::vector<Need> listed, field.needs.list_grants(request));
      for (Need& need : listed) all.push_back({need.grant, std::move(need.value), field.path});
    }
    if (field.needs.visit_paths == nullptr) continue;
    // A visit may write to the field, so it gets a copy.
    Request copy;
    field.member.put_over(request, copy);
    field.visit_paths(
        copy, [&](HostAccess::Use use, const std::string& path) { all.push_back({grant_for(use), path, field.path}); });
  }
  return all;
}

void visit_host_paths(Request& request, const PathVisitor& visit) {
  for (const RequestField& field : request_fields()) field.visit_paths(request, visit);
  if (!request.partner) return;
  Request partner = *request.partner;
  visit_host_paths(partner, visit);
  request.partner = std::make_shared<const Request>(std::move(partner));
}

// Its inputs and its checkout are among the files that it starts with.
Request as_fork(Request sandbox) {
  sandbox.inputs.clear();
  sandbox.key.clear();
  sandbox.save.clear();
  if (!sandbox.network.group.empty()) sandbox.network.hostname.clear();  // The name is its origin's.
  if (sandbox.repo) sandbox.repo->overlay = false;
  for (Cache& cache : sandbox.caches) cache.is_private = !cache.read_only;
  return sandbox;
}

// A command cannot change the sandbox's limits, waivers and network, but its variables and its result depend on them.
Request defaults_for_commands(const Request& sandbox) {
  Request defaults{.limits = sandbox.limits,
                   .waive = sandbox.waive,
                   .principal = sandbox.principal,
                   .network = sandbox.network,
                   .explain = sandbox.explain};
  for (const RequestField& field : request_fields()) {
    if (field.scope == RequestField::Scope::inherited) field.member.put_over(sandbox, defaults);
  }
  return defaults;
}

}  // namespace entomb
