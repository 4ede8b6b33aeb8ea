// Serves a page for each path, with links to what it is made from and what is made from it.
#include <cstdio>
#include <cstdlib>
#include <set>

#include "base/text.h"
#include "ninja/plan/targets.h"
#include "ninja/tools/arguments.h"
#include "ninja/tools/http_server.h"
#include "ninja/tools/load.h"
#include "ninja/tools/messages.h"
#include "ninja/tools/stock_tools.h"
#include "platform/program.h"

namespace headroom {
namespace {

constexpr char kNoBrowser = '\1';
constexpr std::string_view kBrowseUsage = R"(usage: ninja -t browse [options] [target]

Serves the build graph as web pages, starting at the target (default: all).

options:
  -p, --port PORT      port to listen on, or 0 for any free one (default: 8000)
  -a, --hostname HOST  address to listen on (default: localhost)
  --no-browser         do not open the first page with $BROWSER or xdg-open
  -f FILE              manifest to read
)";

constexpr std::string_view kBrowseStyle = R"(
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1, li, pre { font-family: ui-monospace, monospace; overflow-wrap: anywhere }
h1 { font-size: 1.4rem }
h2 { font-size: 1rem; margin: 1.5rem 0 .25rem }
ul { list-style: none; margin: 0; padding: 0 }
a { text-decoration: none }
a:hover { text-decoration: underline }
pre { white-space: pre-wrap; margin: 0; padding: .5rem; background: #8882 }
)";

std::string HtmlText(std::string_view text) {
  std::string html;
  for (const char c : text) {
    html += Contains("<>&\"'", {&c, 1}) ? Concat("&#", int{c}, ';') : std::string(1, c);
  }
  return html;
}

std::string BrowsePage(std::string_view title, std::string_view body) {
  return Concat("<!DOCTYPE html>\n<title>", HtmlText(title), "</title>\n<style>", kBrowseStyle,
                "</style>\n<h1>", HtmlText(title), "</h1>\n", body);
}

// Sorted links under a heading, or nothing if there are none.
std::string LinkList(const Graph& graph, std::string_view heading, Graph::Nodes nodes) {
  if (nodes.empty()) return "";
  std::set<std::string_view> paths;
  for (const NodeId node : nodes) paths.insert(graph.Path(node));
  std::string html = Concat("<h2>", heading, "</h2>\n<ul>\n");
  for (const std::string_view path : paths) {
    html += Concat("<li><a href=\"?", PercentEncoded(path), "\">", HtmlText(path), "</a>\n");
  }
  return html + "</ul>\n";
}

std::vector<NodeId> OutputsOfAll(const Graph& graph, const std::vector<EdgeId>& edges) {
  std::vector<NodeId> nodes;
  for (const EdgeId edge : edges) {
    nodes.insert(nodes.end(), graph.Outputs(edge).begin(), graph.Outputs(edge).end());
  }
  return nodes;
}

Result<std::string> DescribeProducer(const Graph& graph, EdgeId edge) {
  ASSIGN_OR_RETURN(const std::string command, graph.Evaluate(edge, Key::kCommand));
  const Links links = graph.LinksOf(edge);
  return Concat("<h2>Built by rule ", HtmlText(graph.RuleName(graph.RuleOf(edge))), "</h2>\n",
                command.empty() ? "" : Concat("<pre>", HtmlText(command), "</pre>\n"),
                LinkList(graph, "Inputs", links.ExplicitInputs()),
                LinkList(graph, "Implicit inputs", links.ImplicitInputs()),
                LinkList(graph, "Order-only inputs", links.OrderOnlyInputs()),
                LinkList(graph, "Validations", links.Validations()));
}

// Loads the manifest anew, so that a page left open follows regeneration.
Result<HttpResponse> DescribeTarget(const ToolRequest& request, std::string_view name) {
  ASSIGN_OR_RETURN(const LoadedBuild build, LoadForTool(request, Needs::kManifest));
  const Graph& graph = build.workspace->graph();
  const Result<NodeId> node = FindTarget(*build.workspace, name);
  if (!node.ok()) {
    ASSIGN_OR_RETURN(const std::vector<NodeId> defaults, graph.DefaultTargets());
    return HttpResponse{"404 Not Found", BrowsePage(node.error().message,
                                                    LinkList(graph, "Default targets", defaults))};
  }
  std::string body;
  if (const EdgeId edge = graph.Producer(*node); edge != kNone<EdgeId>) {
    LoadDyndepOrWarn(*build.workspace, edge);
    ASSIGN_OR_RETURN(body, DescribeProducer(graph, edge));
  }
  body += LinkList(graph, "Used to build", OutputsOfAll(graph, graph.Consumers(*node)));
  body += LinkList(graph, "Validates", OutputsOfAll(graph, graph.ValidatedEdges(*node)));
  return HttpResponse{.html = BrowsePage(graph.Path(*node), body)};
}

// The address is printed anyway, so a machine without a browser loses nothing.
void OpenInBrowser(std::string url) {
  const char* const chosen = std::getenv("BROWSER");
  StartAndForget(chosen != nullptr && *chosen != '\0' ? chosen : "xdg-open", std::move(url));
}

}  // namespace

Result<int> RunBrowse(const ToolRequest& request) {
  const auto arguments = ParseToolArguments("browse", request.arguments,
                                            {{'p', "port", true},
                                             {'a', "hostname", true},
                                             {kNoBrowser, "no-browser"},
                                             {'f', nullptr, true}},
                                            kBrowseUsage);
  if (!arguments) return 1;
  if (arguments->operands.size() > 1) return Error{"browse expects at most one target"};
  const std::string first_target = arguments->operands.empty() ? "all" : arguments->operands[0];
  const std::string host = arguments->ValueOr('a', "localhost");
  const std::string port_text = arguments->ValueOr('p', "8000");
  const std::optional<uint16_t> port = ParseInteger<uint16_t>(Trim(port_text));
  if (!port) return Error{Concat("invalid port '", port_text, "'; expected 0 to 65535")};
  ToolRequest page_request = request;
  page_request.manifest = arguments->ValueOr('f', request.manifest);
  RETURN_IF_ERROR(LoadForTool(page_request, Needs::kManifest));

  ASSIGN_OR_RETURN(const HttpServer server, HttpServer::Listen(host, *port));
  const std::string url_host = Contains(host, ":") ? Concat('[', host, ']') : host;
  const std::string url =
      Concat("http://", host.empty() ? "localhost" : url_host, ':', server.port(), '/');
  Print(Concat("Serving the build graph at ", url, " until interrupted.\n"));
  std::fflush(stdout);
  if (!arguments->Has(kNoBrowser)) OpenInBrowser(url);

  server.Serve([&](std::string_view resource) -> HttpResponse {
    if (TakeUntil(resource, '?') != "/") return {"404 Not Found"};
    Result<HttpResponse> page =
        DescribeTarget(page_request, resource.empty() ? first_target : PercentDecoded(resource));
    if (page.ok()) return *std::move(page);
    return {"500 Internal Server Error",
            BrowsePage("The manifest cannot be read",
                       Concat("<pre>", HtmlText(page.error().message), "</pre>\n"))};
  });
}

}  // namespace headroom
