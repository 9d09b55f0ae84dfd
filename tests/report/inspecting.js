// What the tests of test_browser.py ask of a page. Each function gives the faults that it finds.
({
  hiddenFocus() {
    const control = document.activeElement, [box] = control.getClientRects();
    if (!box) return "has no box";
    if (getComputedStyle(control).outlineStyle === "none") return "has no outline";
    const shows = (x, y) => control.contains(document.elementFromPoint(x, y));
    const middle = box.left + box.width / 2, inset = 3;
    // What is too tall to show whole must at least fill a good part of the window.
    if (box.height > innerHeight / 2) {
      const rows = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8].filter(y => shows(middle, y * innerHeight));
      return rows.length > 1 ? null : "is out of sight";
    }
    const xs = [box.left + inset, middle, box.right - inset], ys = [box.top + inset, box.bottom - inset];
    return xs.every(x => ys.every(y => shows(x, y))) ? null : "is covered";
  },

  faintText() {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    function paint(colour) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
      return canvas.getImageData(0, 0, 1, 1).data;
    }
    function paintBehind(element) {
      if (element.parentElement) paintBehind(element.parentElement);
      return paint(getComputedStyle(element).backgroundColor);
    }
    const linear = value => value <= 10 ? value / 3294 : (value / 269 + 0.0521) ** 2.4;
    const light = channels => [0.2126, 0.7152, 0.0722].reduce(
      (sum, share, n) => sum + share * linear(channels[n]), 0.05);
    const hasText = element => [...element.childNodes].some(node => node.data?.trim());
    return [...document.querySelectorAll("body :not(svg, svg *)")]
      .filter(element => hasText(element) && element.checkVisibility())
      .filter(element => {
        const ratio = light(paintBehind(element)) / light(paint(getComputedStyle(element).color));
        return Math.max(ratio, 1 / ratio) < 4.5;
      })
      .map(element => element.outerHTML.slice(0, 100));
  },

  literalBackticks() {
    const prose = document.querySelector("main").cloneNode(true);
    prose.querySelectorAll("pre, code, script").forEach(element => element.remove());
    return prose.textContent.match(/.{0,30}`.{0,30}/g) ?? [];
  },

  clippedPlots() {
    return [...document.images]
      .filter(image => image.checkVisibility() && image.width > image.parentElement.clientWidth)
      .map(image => image.alt);
  },
})
