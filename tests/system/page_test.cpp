#include <csignal>

#include "tests/support/browser.h"
#include "tests/support/checks.h"
#include "tests/support/reports.h"
#include "tests/support/services.h"

namespace slicewatch {
namespace {

class PageTest : public testing::Test {
 protected:
  PageTest() {
    registry.add_hosts(
        {make_host_report("a0", "a", 0), make_host_report("a1", "a", 1), make_host_report("z0", "z", 0)});
  }

  void sign_in() const { browser.open_url(std::string(trim(registry.run_cli({"page"}).out))); }

  TestRegistry registry;
  Browser browser;
};

TEST_F(PageTest, UpdatesLiveAndReportsDisconnect) {
  sign_in();
  ASSERT_WITHIN_TIMEOUT(browser.get_text(".card strong"), "z\na");
  EXPECT_EQ(browser.evaluate_script("location.hash"), "");
  EXPECT_EQ(browser.evaluate_script("document.querySelector('.grid').ariaLabel"), "Hosts: 1 healthy, 1 missing");
  registry.add_hosts({make_host_report("z1", "z", 1)});
  ASSERT_WITHIN_TIMEOUT(browser.get_text("h1"), "2 of 2 slices ready, 2 intact");

  registry.get_process().stop(SIGKILL);
  ASSERT_WITHIN_TIMEOUT(browser.get_text("#stale"), HasSubstr("stream is disconnected. This data is from"));
  registry.start();
  ASSERT_WITHIN_TIMEOUT(browser.get_text("h1"), "0 of 2 slices ready, 0 intact");
  ASSERT_WITHIN_TIMEOUT(browser.get_text("#stale, #live"), "● Live");

  const Json light_background = browser.evaluate_script("getComputedStyle(document.body).backgroundColor");
  browser.enable_dark_mode();
  EXPECT_NE(browser.evaluate_script("getComputedStyle(document.body).backgroundColor"), light_background);
}

TEST_F(PageTest, SupportsKeyboardNavigationAndStoresViewInUrl) {
  browser.open_url(registry.get_url() + "/?view=reservations");
  browser.type_text("[name=token]", std::string("wrong") + Browser::kEnter);
  ASSERT_WITHIN_TIMEOUT(browser.get_text("#sign-in-error"), HasSubstr("unknown to this registry"));
  registry.run_cli({"reserve", "job-7", "--type", "v4-16"});
  browser.type_text("[name=token]", registry.read_token("reader") + Browser::kEnter);
  ASSERT_WITHIN_TIMEOUT(browser.get_text("tbody tr"), StartsWith("job-7heldadmin"));
  browser.open_url(registry.get_url() + "/?view=demand");
  ASSERT_WITHIN_TIMEOUT(browser.get_text("tbody tr"), HasSubstr("slice v4-16"));

  browser.open_url(registry.get_url());
  browser.type_text("[name=name]", std::string("z") + Browser::kEnter);
  ASSERT_WITHIN_TIMEOUT(browser.get_text(".card strong"), "z");
  EXPECT_EQ(browser.evaluate_script("location.search"), "?name=z");
  for (int tab_count = 0; tab_count < 20 && browser.evaluate_script("document.activeElement.matches('.card')") == false;
       ++tab_count)
    browser.press_keys({Browser::kTab});
  browser.press_keys({Browser::kEnter});
  ASSERT_WITHIN_TIMEOUT(browser.get_text("main"),
                        AllOf(StartsWith("z is broken"), HasSubstr("worker 1 is missing"), HasSubstr("slice broken")));
  browser.evaluate_script("history.back()");
  ASSERT_WITHIN_TIMEOUT(browser.get_text(".card:focus strong"), "z");
  browser.open_url(registry.get_url() + "/?selector=a+in+(");
  ASSERT_WITHIN_TIMEOUT(browser.get_text("main"), HasSubstr("is not a selector term"));
}

TEST_F(PageTest, DoesNotParseHostTextAsHtml) {
  const std::string markup = "<img src=x onerror=alert(1)>";
  Report host = make_host_report("html-host", markup, 0);
  host.hostname = markup;
  host.chips[0] = {"0", ChipKind::kTpu, Health::kFailed, ChipUse::kBusy, markup, markup, {{7, markup}}};
  registry.add_hosts({host});
  sign_in();
  for (const std::string& view :
       {std::string(), make_target({""}, {{"view", "slice"}, {"id", markup}}), std::string("/?view=events")}) {
    browser.open_url(registry.get_url() + view);
    ASSERT_WITHIN_TIMEOUT(browser.get_text("main"), HasSubstr(markup));
    EXPECT_EQ(browser.evaluate_script("document.querySelectorAll('main img').length"), 0);
  }
}

}  // namespace
}  // namespace slicewatch
