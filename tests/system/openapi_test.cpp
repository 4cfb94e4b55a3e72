#include "protocol/problem.h"
#include "protocol/report_json.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"
#include "tests/system/route_names.h"

namespace slicewatch {
namespace {

// Makes an undocumented field fail validation. The published schemas allow such fields for forward compatibility.
void forbid_additional_properties(Json& schema) {
  if (schema.is_object() && schema.contains("properties")) schema["additionalProperties"] = false;
  for (Json& subschema : schema) {
    if (subschema.is_structured()) forbid_additional_properties(subschema);
  }
}

class OpenApiTest : public testing::Test {
 protected:
  // Calls `route` with `id` substituted for {id}, and records the request and response bodies for `validate_bodies`.
  Json call_route(const std::string& route, const std::string& id = "", const std::string& body = "",
                  const std::string& query = "") {
    const std::string method(split(route, ' ').front());
    std::string path(get_last_segment(route, ' '));
    const Json& operation = document["paths"].at(path).at(to_lower(method));
    if (const auto position = path.find("{id}"); position != std::string::npos) path.replace(position, 4, id);
    const bool is_agent_route = query.starts_with("?revision");
    const ClientResponse response =
        registry.send_request(method, path + query, is_agent_route ? "agent" : "admin", body, id);
    EXPECT_TRUE(response.status >= 400 || operation["responses"].contains(std::to_string(response.status)))
        << route << response.status;
    if (response.status < 400) successful_routes.insert(route);
    if (!body.empty()) record_body(operation.at("requestBody").at("content").at("application/json"), parse_json(body));
    if (response.body.empty()) return {};
    const Json& response_spec = response.status >= 400 ? document["components"]["responses"]["Problem"]
                                                       : operation["responses"].at(std::to_string(response.status));
    const std::string type(split(find_field_value(response.headers, "Content-Type"), ';').front());
    return record_body(response_spec.at("content").at(type),
                       type.ends_with("json") ? parse_json(response.body) : Json(response.body));
  }

  Json record_body(const Json& content, const Json& instance) {
    schemas.push_back(content.at("schema"));
    return instances.emplace_back(instance);
  }

  std::string validate_bodies() const {
    const TemporaryDirectory input_directory;
    Json schema{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                {"components", document["components"]},
                {"prefixItems", schemas}};
    forbid_additional_properties(schema);
    const ProcessResult result = Process({"/usr/bin/python3", "-W", "ignore", "-m", "jsonschema", "--instance",
                                          write_file(input_directory / "instances", instances.dump()),
                                          write_file(input_directory / "schema", schema.dump())})
                                     .wait();
    return result.status == 0 ? "valid" : result.out + result.err;
  }

  // Returns the query parameters that the route lists in its error for an unknown parameter.
  std::set<std::string> list_accepted_parameters(std::string path) const {
    if (const auto position = path.find("{id}"); position != std::string::npos) path.replace(position, 4, "x");
    const std::string detail = decode_problem(registry.send_request("GET", path + "?unknown=1").body).detail;
    std::set<std::string> names;
    if (const auto position = detail.find("which takes"); position != std::string::npos) {
      for (const auto name : split(std::string_view(detail).substr(position + 11), ',')) names.emplace(name);
    }
    names.erase("");
    return names;
  }

  TestRegistry registry;
  Json document = parse_json(http_get(registry.get_url() + "/openapi.json").body);
  std::set<std::string> successful_routes;
  Json schemas = Json::array();
  Json instances = Json::array();
};

TEST_F(OpenApiTest, DocumentsExactlyTheRoutesAndTheirParameters) {
  std::vector<std::string> documented_routes;
  for (const auto& [path, methods] : document["paths"].items()) {
    for (const auto& [method, operation] : methods.items()) {
      if (!operation.contains("security")) documented_routes.push_back(fmt::format("{} {}", to_upper(method), path));
      if (method != "get") continue;
      std::set<std::string> names;
      for (Json parameter : operation.value("parameters", Json::array())) {
        if (parameter.contains("$ref"))
          parameter = document[Json::json_pointer(parameter["$ref"].get<std::string>().substr(1))];
        if (parameter["in"] == "query") names.insert(parameter["name"]);
      }
      EXPECT_EQ(names, list_accepted_parameters(path)) << path;
    }
  }
  EXPECT_THAT(documented_routes, testing::UnorderedElementsAreArray(list_route_names()));
}

TEST_F(OpenApiTest, RouteWithoutParametersRejectsAnyParameter) {
  EXPECT_THAT(registry.send_request("GET", "/v1/cordons?x=1").body, HasSubstr("this route has no parameters"));
}

TEST_F(OpenApiTest, ResponsesOfEveryRouteMatchSchemas) {
  Report detailed_report = make_host_report("b0", "b", 0, kThreeHostRack);
  detailed_report.chips[0] = {"0",     ChipKind::kGpu, Health::kFailed, ChipUse::kBusy,
                              "gb200", "ECC",          {{7, "python"}}, ChipInfo(ChipInfo::Entries{{"uuid", "x"}})};
  detailed_report.marks = {{MarkState::kBusy, "slurm", "job 7"}};
  detailed_report.problems = {{"code", "message"}};
  detailed_report.maintenance_window = "2027-01-02T10:00:00Z";
  detailed_report.slice->is_inferred = true;
  for (const Report& host : {make_host_report("a0", "a", 0), make_host_report("a1", "a", 1), detailed_report})
    call_route("PUT /v1/hosts/{id}", host.host_id, encode_report(host), "?revision=1");
  call_route("POST /v1/hosts/{id}/heartbeat", "a0", "", "?revision=1");
  for (const char* id : {"held", "held", "rejected"})
    call_route("PUT /v1/reservations/{id}", id, R"({"type":"v4","worker_selectors":["!a","!b"]})");
  call_route("PUT /v1/reservations/{id}", "queued", R"({"type":"v4","queue":true})");
  call_route("POST /v1/reservations/{id}/renew", "held");
  call_route("POST /v1/reservations/{id}/reclaim", "held");
  call_route("POST /v1/reservations/{id}/swap", "held", R"({"slices":[]})");
  call_route("PUT /v1/hosts/{id}/cordon", "a0", R"({"reason":"fan"})");
  call_route("PUT /v1/slices/{id}/cordon", "b");
  for (int attempt = 0; attempt < 2; ++attempt)
    call_route("PUT /v1/requests/{id}", "etl", R"({"bundles":[{"cpus":0.5}],"remaining":true})");
  call_route("POST /v1/tokens", "", R"({"role":"user","name":"ann"})");
  call_route("GET /v1/counts", "", "", "?by_type=true");
  call_route("GET /v1/counts", "", "", "?mine=true");
  call_route("GET /v1/targets", "", "", "?port=9100");

  const std::map<std::string_view, std::string> ids{
      {"hosts", "a0"}, {"slices", "b"}, {"reservations", "held"}, {"requests", "etl"}, {"tokens", "ann"}};
  std::vector<std::string> routes = list_route_names();
  routes.insert(routes.end(), {"GET /healthz", "GET /readyz"});
  // In descending order, a cordon is deleted before its host.
  std::ranges::sort(routes, std::greater());
  for (const std::string& route : routes) {
    const auto segments = split(route, '/');
    if (route.starts_with("GET") || route.starts_with("DELETE"))
      call_route(route, segments.size() > 3 && ids.contains(segments[2]) ? ids.at(segments[2]) : "x");
  }
  call_route("DELETE /v1/host-shapes/{id}", call_route("GET /v1/demand")["subclusters"][0]["host_shapes"][0]["id"]);
  EXPECT_THAT(successful_routes, testing::UnorderedElementsAreArray(routes));
  EXPECT_EQ(validate_bodies(), "valid");

  record_body(document["paths"]["/v1/whoami"]["get"]["responses"]["200"]["content"]["application/json"],
              {{"undocumented", 1}});
  EXPECT_THAT(validate_bodies(), HasSubstr("'undocumented' was unexpected"));
}

}  // namespace
}  // namespace slicewatch
