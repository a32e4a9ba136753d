export const MAX_CHARS = 200_000;
const MAX_PIECES = 1000;

export interface Piece {
  id: number;
  stream: "stdout" | "stderr";
  text: string;
}

/** The end of a command's output, which takes the same room however much there was. */
export class Tail {
  pieces: Piece[] = [];
  /** Something earlier has been dropped. */
  isCut = false;
  private chars = 0;
  private lastId = 0;

  add(stream: Piece["stream"], text: string): void {
    const last = this.pieces.at(-1);
    if (last?.stream === stream) last.text += text;
    else this.pieces.push({ id: ++this.lastId, stream, text });
    this.chars += text.length;
    // Trimming copies the text, so it waits until there is much to drop.
    if (this.chars > 4 * MAX_CHARS || this.pieces.length > 2 * MAX_PIECES) this.trim();
  }

  trim(): void {
    let first: Piece | undefined;
    while (
      (first = this.pieces[0]) &&
      (this.chars > MAX_CHARS || this.pieces.length > MAX_PIECES)
    ) {
      const excess = this.pieces.length > MAX_PIECES ? Infinity : this.chars - MAX_CHARS;
      this.chars -= Math.min(excess, first.text.length);
      this.isCut = true;
      if (excess >= first.text.length) this.pieces.shift();
      else first.text = first.text.slice(excess);
    }
  }
}
