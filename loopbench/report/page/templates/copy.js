// Any <button class="copy" data-copy="TEXT"> copies its text, even if a script adds it later.
"use strict";
(() => {
  const SAID_FOR_MS = 2000;

  // For a page that may not use navigator.clipboard, such as one served over plain HTTP.
  // A selected <textarea> would not do: it drops the carriage returns that a diff may need.
  function copyByCommand(text) {
    const fill = event => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return copied;
  }

  async function copy(text) {
    try {
      await navigator.clipboard.writeText(text);
      return true;
    } catch {
      return copyByCommand(text);
    }
  }

  document.addEventListener("click", async event => {
    const button = event.target.closest?.("button.copy[data-copy]");
    if (!button) return;
    const status = document.getElementById("about-the-clipboard");
    const copied = await copy(button.dataset.copy);
    button.dataset.said = status.textContent = copied ? "Copied" : "Not copied";
    setTimeout(() => {
      delete button.dataset.said;
      status.textContent = "";
    }, SAID_FOR_MS);
  });
})();
