// Text that a tenant or a guest chose. Whatever would be invisible, or would reorder its
// neighbours, is spelt out as the command line spells it.

/** A variation selector after a pictograph only picks the coloured form, so it is left alone. */
const UNSEEN =
  /((?:(?!(?<=\p{Extended_Pictographic})\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{DI}])+)/u;
const UNSEEN_BUT_LAYOUT = new RegExp(UNSEEN.source.replace("(?:", "(?:(?![\\n\\t])"), "u");
const NAMED: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
/** Past this many pieces the escapes lose their highlight, which would take an element each. */
const MAX_PIECES = 4000;

function spell(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  const hex = (width: number) => code.toString(16).padStart(width, "0");
  if (code < 0x80) return NAMED[character] ?? `\\x${hex(2)}`;
  return code <= 0xffff ? `\\u${hex(4)}` : `\\U${hex(8)}`;
}

/** Plain pieces at the even places, and escapes at the odd ones. */
function piecesOf(text: string, pattern: RegExp): string[] {
  return text.split(pattern).map((piece, i) => (i % 2 ? [...piece].map(spell).join("") : piece));
}

/** For where no element can go, such as a title or an option. */
export function escaped(text: string): string {
  return piecesOf(text, UNSEEN).join("");
}

/** With `lines`, line feeds and tabs keep their meaning. */
export function Text({ of, lines }: { of: string; lines?: boolean }) {
  const pieces = piecesOf(of, lines ? UNSEEN_BUT_LAYOUT : UNSEEN);
  if (pieces.length > MAX_PIECES) return <bdi dir="ltr">{pieces.join("")}</bdi>;
  return (
    <bdi dir="ltr">
      {pieces.map((piece, i) => (i % 2 ? <span class="escape">{piece}</span> : piece))}
    </bdi>
  );
}
