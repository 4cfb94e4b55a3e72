#include "tests/support/browser.h"

#include <unistd.h>

#include "tests/support/checks.h"
#include "transport/http_client.h"
#include "util/text.h"

namespace slicewatch {

Browser::Browser() {
  const std::string log = wait_until([this] { return driver_.read_stdout(); }, HasSubstr("successfully on port"));
  session_url_ = fmt::format("http://127.0.0.1:{}", trim(get_last_segment(trim(log), ' '), "."));
  Arguments arguments{"--headless",
                      "--disable-gpu",
                      "--disable-quic",
                      "--no-first-run",
                      "--disable-background-networking",
                      "--disable-component-update",
                      "--disable-sync",
                      "--disable-dev-shm-usage",
                      "--window-size=1280,800",
                      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                      "--user-data-dir=" + profile_directory_.get_path().string()};
  if (geteuid() == 0) arguments.emplace_back("--no-sandbox");
  Json request_body;
  request_body["capabilities"]["alwaysMatch"]["goog:chromeOptions"]["args"] = arguments;
  session_url_ += "/session/" + send_command("session", request_body).at("sessionId").get<std::string>();
}

Browser::~Browser() { HttpClient().send({.method = "DELETE", .url = session_url_, .timeout = 20s}); }

Json Browser::send_command(const std::string& path, const Json& body) const {
  const ClientResponse response =
      HttpClient().send({.method = "POST", .url = session_url_ + '/' + path, .body = body.dump(), .timeout = 60s});
  if (response.status != 200)
    throw std::runtime_error(fmt::format("WebDriver command {} failed: {}{}", path, response.error, response.body));
  return parse_json(response.body)["value"];
}

Json Browser::evaluate_script(const std::string& expression) const {
  return send_command("execute/sync", {{"script", "return " + expression}, {"args", Json::array()}});
}

std::string Browser::get_text(const std::string& selector) const {
  return evaluate_script(
      fmt::format("[...document.querySelectorAll({})].filter(element => element.checkVisibility())"
                  ".map(element => element.textContent).join('\\n')",
                  Json(selector).dump()));
}

void Browser::press_keys(const Arguments& keys) const {
  Json actions = Json::array();
  for (const std::string& key : keys) {
    for (const char* type : {"keyDown", "keyUp"}) actions.push_back({{"type", type}, {"value", key}});
  }
  send_command("actions", {{"actions", Json::array({{{"type", "key"}, {"id", "keyboard"}, {"actions", actions}}})}});
}

void Browser::type_text(const std::string& selector, const std::string& text) const {
  const std::string element = send_command("element", {{"using", "css selector"}, {"value", selector}}).front();
  send_command(fmt::format("element/{}/value", element), {{"text", text}});
}

void Browser::enable_dark_mode() const {
  send_command("goog/cdp/execute", parse_json(R"({"cmd": "Emulation.setEmulatedMedia",
    "params": {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}})"));
}

}  // namespace slicewatch
