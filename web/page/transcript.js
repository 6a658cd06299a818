// The text, with the word being heard lit. It is only ever set as text, never as markup.

export class Transcript {
  #element;
  #parts;
  #characters = []; // code points, which is what marks count
  #word = { start: 0, end: 0 };

  constructor(element) {
    this.#element = element;
    this.#parts = ["span", "mark", "span"].map((tag) => document.createElement(tag));
    this.#parts[0].className = "said";
  }

  reset() {
    this.#characters = [];
    this.#element.replaceChildren(...this.#parts);
    this.light({ start: 0, end: 0 });
  }

  add(text) {
    this.#characters = this.#characters.concat([...text]);
    this.light(this.#word);
  }

  light(word) {
    this.#word = word;
    const edges = [0, word.start, word.end, Infinity];
    this.#parts.forEach((part, index) => {
      part.textContent = this.#characters.slice(edges[index], edges[index + 1]).join("");
    });
    if (word.end > word.start) this.#element.scrollTop = this.#parts[1].offsetTop - this.#element.clientHeight / 2;
  }

  /** Nothing is lit any more, and the text up to `end` has been said. */
  rest(end = this.#word.end) {
    this.light({ start: end, end });
  }
}
