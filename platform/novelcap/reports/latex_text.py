"""Any text as LaTeX that compiles without a package, in pdfLaTeX's default encoding."""

import unicodedata

# A script such as Chinese or Cyrillic needs the document's own fonts. Where it has none, the code point is printed.
OTHER_CHARACTERS = (
    r"\providecommand{\novelcapchar}[2]"
    r"{\ifdefined\Umathchar#1\else\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi}"
)


def _pairs(text: str) -> dict[str, str]:
    """From `α\\alpha β\\beta` to each word's first character and its remainder."""
    return {word[0]: word[1:] for word in text.split()}


_TEXT = _pairs(
    r"""
    \\textbackslash ~\textasciitilde ^\textasciicircum <\textless >\textgreater |\textbar
    ß\ss æ\ae Æ\AE œ\oe Œ\OE ø\o Ø\O ł\l Ł\L ı\i –\textendash —\textemdash …\dots ¡\textexclamdown ¿\textquestiondown
    ‘\textquoteleft ’\textquoteright “\textquotedblleft ”\textquotedblright
    """
)
# LaTeX knows these, but refuses them in its default font encoding.
_T1_ONLY = _pairs(
    r"""
    þ\th Þ\TH ð\dh Ð\DH đ\dj Đ\DJ ŋ\ng Ŋ\NG ˛\k{} „\quotedblbase ‚\quotesinglbase
    «\guillemotleft »\guillemotright ‹\guilsinglleft ›\guilsinglright
    """
)
_MATH = _pairs(
    r"""
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ϑ\vartheta ι\iota κ\kappa λ\lambda μ\mu
    µ\mu ν\nu ξ\xi οo π\pi ρ\rho σ\sigma ς\varsigma τ\tau υ\upsilon φ\varphi ϕ\phi χ\chi ψ\psi ω\omega
    Γ\Gamma Δ\Delta ∆\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega
    Α\mathrm{A} Β\mathrm{B} Ε\mathrm{E} Ζ\mathrm{Z} Η\mathrm{H} Ι\mathrm{I} Κ\mathrm{K} Μ\mathrm{M} Ν\mathrm{N}
    Ο\mathrm{O} Ρ\mathrm{P} Τ\mathrm{T} Χ\mathrm{X}
    ±\pm ∓\mp −- ×\times ÷\div ·\cdot ⋅\cdot ∗\ast ⋆\star ★\star •\bullet ∘\circ °^\circ ′^\prime †\dagger ‡\ddagger
    ≤\leq ≥\geq ≠\neq ≈\approx ∼\sim ≃\simeq ≡\equiv ≪\ll ≫\gg ∝\propto ∞\infty √\surd ✓\surd ✔\surd ✗\times ✘\times
    →\rightarrow ←\leftarrow ↔\leftrightarrow ↑\uparrow ↓\downarrow ⇒\Rightarrow ⇐\Leftarrow ⇔\Leftrightarrow
    ∈\in ∉\notin ⊂\subset ⊃\supset ⊆\subseteq ⊇\supseteq ∪\cup ∩\cap ∅\emptyset ∀\forall ∃\exists ¬\neg ∧\wedge ∨\vee
    ∑\sum ∏\prod ∫\int ∂\partial ∇\nabla ⊕\oplus ⊗\otimes ⊙\odot ⊥\perp ‖\| ℓ\ell
    """
)
_COMMANDS = (
    {character: command + "{}" for character, command in _TEXT.items()}
    | {character: rf"{{\fontencoding{{T1}}\selectfont{command}}}" for character, command in _T1_ONLY.items()}
    | {character: f"${command}$" for character, command in _MATH.items()}
    | {character: "\\" + character for character in "&%$#_{}"}
    # After the \\ that ends a line, these two would be read as its options.
    | {"[": "{[}", "*": "{*}"}
)
# By combining character.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c", "`'^~=u.\"rHv", strict=True))
_ACCENTS |= {"\u0323": "d", "\u0327": "c", "\u0328": "k", "\u0331": "b"}
_SCRIPTS = {"<super>": "^", "<sub>": "_"}


def latex_text(text: str) -> str:
    r"""The text on one line, with nothing in it that LaTeX would run. It needs `OTHER_CHARACTERS` before it.

    >>> print(latex_text("α ≥ 50%"))
    $\alpha$ $\geq$ 50\%
    """
    line = " ".join(unicodedata.normalize("NFC", text).split())
    # Control characters and invisible marks have no form in print.
    shown = (character for character in line if unicodedata.category(character) not in ("Cc", "Cf", "Cs"))
    return "".join(map(_character, shown)).replace("--", "-{}-")


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if character.isascii():
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and all(mark in _ACCENTS for mark in marks):
        letter = base
        for mark in marks:
            letter = rf"\{_ACCENTS[mark]}{{{letter}}}"
        return rf"{{\fontencoding{{T1}}\selectfont{letter}}}" if "\u0328" in marks else letter
    script = _SCRIPTS.get(unicodedata.decomposition(character).partition(" ")[0])
    plain = unicodedata.normalize("NFKC", character).replace("−", "-")
    if script and plain.isascii():
        return rf"${script}{{\mathrm{{{plain}}}}}$"
    return rf"\novelcapchar{{{character}}}{{{ord(character):04X}}}"
