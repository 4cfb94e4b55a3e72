#pragma once

#include "protocol/json_builder.h"
#include "tests/support/process.h"

namespace slicewatch {

// Controls headless Chromium through ChromeDriver.
class Browser {
 public:
  // WebDriver key codes.
  static constexpr const char* kTab = "\uE004";
  static constexpr const char* kEnter = "\uE007";

  Browser();
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser();

  void open_url(const std::string& url) const { send_command("url", {{"url", url}}); }
  Json evaluate_script(const std::string& expression) const;
  // Returns the text of every visible element that matches `selector`, one per line.
  std::string get_text(const std::string& selector) const;
  void press_keys(const Arguments& keys) const;
  void type_text(const std::string& selector, const std::string& text) const;
  void enable_dark_mode() const;

 private:
  Json send_command(const std::string& path, const Json& body) const;

  TemporaryDirectory profile_directory_;
  Process driver_{{"chromedriver", "--port=0"}};
  std::string session_url_;
};

}  // namespace slicewatch
