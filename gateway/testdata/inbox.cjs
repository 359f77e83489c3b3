// Uses the page as a person does. With ONCEWARD_TEST_SCREENSHOTS, it saves pictures there.
const assert = require("node:assert/strict");
const path = require("node:path");
const { chromium } = require("playwright-core");

const { CHROMIUM, LINK, TOKEN, RELEASE, ONCEWARD_TEST_SCREENSHOTS } = process.env;

/** Sends a message as an application does. @param {string} session @param {string} text */
async function send(session, text) {
  const response = await fetch(new URL("v1/sessions", LINK), {
    method: "POST",
    headers: { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" },
    body: JSON.stringify({ agent: "support", session, text }),
  });
  assert.equal(response.status, 202);
}

/** @param {import("playwright-core").Page} page */
async function use(page) {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy|TrustedHTML/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => /^(data:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()));
  const button = (name) => page.getByRole("button", { name, exact: true });
  const link = (name) => page.getByRole("link", { name, exact: true });
  const see = (text) => page.getByText(text).first().waitFor();
  /** Checks that the view fits a desk and a phone. */
  async function look(name) {
    for (const [size, width, colorScheme] of [["phone", 375, "dark"], ["desk", 900, "light"]]) {
      await page.setViewportSize({ width, height: 640 });
      await page.emulateMedia({ colorScheme });
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} overflows a ${size}`);
      if (ONCEWARD_TEST_SCREENSHOTS) await page.screenshot({ path: path.join(ONCEWARD_TEST_SCREENSHOTS, `${name}-${size}.png`), fullPage: true });
    }
  }

  await page.goto(LINK);
  await button("Sign in").click();
  await see("Nothing waits");
  assert.ok(!page.url().includes("sign-in"));

  await send("ticket-7", "Refund my kettle");
  await see('"order": 9007199254740993');
  await look("approval");
  await button("Edit").press("Enter");
  const edited = page.getByLabel("Arguments");
  const proposed = await edited.inputValue();
  await edited.fill('{"order": "x"}');
  await button("Approve as edited").click();
  await see("The edited arguments are not valid");
  await edited.fill(proposed.replace("5000", "2500"));

  // What arrives meanwhile must not disturb what is being typed.
  await send("ticket-8", "Refund order 1043");
  await see('"order": 1043');
  await look("edit");
  await button("Approve as edited").click();
  await link("Follow the session").click();
  await page.locator("[aria-busy=true]").getByText("That is settled:").waitFor();
  await fetch(RELEASE);
  await see("That is settled: done. <b>Anything else?</b>");

  await page.getByLabel("Message").fill("Make a report");
  await button("Send").click();
  await link("report.html").waitFor();
  await page.waitForFunction(() => [...document.querySelectorAll("main img")].filter((image) => image.naturalWidth === 160).length === 2);
  await page.locator("summary").first().click();
  await look("session");
  const [download] = await Promise.all([page.waitForEvent("download"), link("report.html").click()]);
  assert.equal(download.suggestedFilename(), "report.html");

  await link("Inbox").click();
  await button("Approve").click();
  await see("Outcome unknown");
  await send("ticket-9", "Send a new one");
  await see("How should the replacement be sent?");
  assert.deepEqual(await page.locator("mark").allTextContents(), ["\\u202e", "\\u200b"]);
  await look("unknown");
  await page.getByLabel("speed").selectOption("express");
  await page.getByLabel("parcel").fill("9007199254740997");
  await button("Send answer").click();
  await see("Answered");
  await button("It happened").click();
  await button("Record that it happened").click();
  await see("Nothing waits");

  await link("Sessions").click();
  await see("ticket-9");
  await look("sessions");
  await button("Sign out").click();
  await see("API token");
  await look("sign-in");
  await button("Sign in with single sign-on").click();
  await see("erin@example.com");
  assert.deepEqual(faults, []);
}

async function main() {
  const browser = await chromium.launch({ executablePath: CHROMIUM, args: ["--disable-background-networking"] });
  try {
    await use(await browser.newPage());
  } finally {
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
