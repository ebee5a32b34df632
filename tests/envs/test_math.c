#include "base/buffer.h"
#include "base/memory.h"
#include "base/random.h"
#include "envs/builtin/math/compare.h"
#include "envs/builtin/math/marks.h"
#include "envs/builtin/math/unmarked.h"
#include "tests/envs/attempts.h"
#include "tests/support/suite.h"

static const struct {
    const char *completion, *answer;
    bool lenient, strict;
} math_cases[] = {
    {"#### 72", "48 + 24 = 72\n#### 72", 1, 1},
    {"#### 72\nBut 5 more are left.", "72", 1, 1},
    {"#### 71\n#### 72", "72", 1, 1},
    {"#### 72\n#### 71", "72", 0, 0},
    {"72, so\n#### 71", "72", 0, 0},
    {"#### Step 1\n\\boxed{72}", "72", 1, 1},
    {"\\boxed{71}\n####\n72", "72", 1, 1},
    {"\\boxed{72} and \\boxed{7", "72", 1, 1},
    {"#### 72\n#### ", "72", 1, 1},
    {"So she has 72.", "72", 1, 0},
    {"It is 72, not 71", "72", 1, 0},
    {"It is 72, not 71", "71", 0, 0},
    {"#### $1,234.50.", "1234.5", 1, 1},
    {"\\boxed{\\$1{,}234}", "#### 1,234", 1, 1},
    {"#### **72**", " 72.0\n", 1, 1},
    {"1,2,34", "34", 0, 0},
    {"#### -$5", "-5", 1, 1},
    {"#### 5", "-5", 0, 0},
    {"x = -3", "-3", 1, 0},
    {"x = −3", "-3", 1, 0},
    {"pages 10-3", "3", 0, 0},
    {"pages 10-3", "-3", 0, 0},
    {"about .5", "1/2", 1, 0},
    {"It ends.5", "5", 1, 0},
    {"\\boxed{\\frac{3}{4}}", "0.75", 1, 1},
    {"It is \\dfrac{6}{8}.", "3/4", 1, 0},
    {"#### 0.333", "1/3", 0, 0},
    {"#### 0/0", "5", 0, 0},
    {"#### 72 apples", "72", 1, 1},
    {"#### 72%", "72", 1, 1},
    {"\\boxed{72\\text{ km}}", "72", 1, 1},
    {"#### 72 or 73", "72", 0, 0},
    {"#### 72x", "72", 0, 0},
    {"\\boxed{2 \\pi}", "2", 0, 0},
    {"\\boxed{2}", "2\\sqrt{3}", 0, 0},
    {"\\boxed{2 \\sqrt{3}}", "2\\sqrt{3}", 1, 1},
    {"#### 9007199254740993", "9007199254740992", 0, 0},
    {"#### 18446744073709551617", "1", 0, 0},
    {"#### 123456789012345678901234567890", "123456789012345678901234567890", 1, 1},
    {"#### 1.000000000000000000000000", "1", 1, 1},
    {"$\\boxed 72$ of 80", "72", 1, 1},
    {"\\boxed {72} of 80", "\\fbox{72}", 1, 1},
    {"\\boxed{}", "", 0, 0},
    {"", "0", 0, 0},
};

START_TEST(math_compares_final_answers) {
    const char *completion = math_cases[_i].completion, *answer = math_cases[_i].answer;
    ck_assert_msg(score_of((RewardSpec){REWARD_MATH}, completion, answer) == math_cases[_i].lenient, "%s",
                  completion);
    ck_assert_msg(score_of((RewardSpec){REWARD_MATH, .strict = true}, completion, answer) ==
                      math_cases[_i].strict,
                  "strict: %s", completion);
}

static bool lies_within(TextSpan part, TextSpan whole) {
    return whole.start <= part.start && part.start <= part.end && part.end <= whole.end;
}

START_TEST(an_answer_lies_within_any_text_and_equals_itself) {
    static const char *const pieces[] = {"####",        "\\boxed{", "\\frac{",  "{", "}", "}{", "1",   "000",
                                         "99999999999", ",",        ".",        "-", "/", "$",  " ",   "\n",
                                         "\xff",        "a",        "Answer: ", "(", ")", "=",  " or "};
    for (uint64_t seed = 0; seed < 20000; seed++) {
        Buffer text = {0};
        for (uint64_t i = 0; i <= seed % 12; i++)
            buffer_append_text(&text, pieces[random_below(random_at(seed, i), LENGTH(pieces))]);
        char *bytes = CLONE(char, text.data, text.size); // no NUL, so a sanitizer sees any read past the end
        TextSpan whole = {bytes, bytes + text.size}, found;
        Marked marked;
        for (int i = 0; marks_find(whole, seed % 2, &marked) && i < marked.count; i++)
            REQUIRE(lies_within(marked.parts[i], whole));
        if (unmarked_find(whole, (AnswerKind){.has_digits = true}, &found))
            REQUIRE(lies_within(found, whole) && answer_equal(found, found));
        free(bytes);
        buffer_free(&text);
    }
}

static const struct {
    const char *given, *expected;
    bool same;
} latex_cases[] = {
    {"\\frac14", "0.25", true},
    {"\\dfrac{-3}{8}", "-\\frac 38", true},
    {"\\frac9{19}", "9/19", true},
    {"1 4/5", "1\\frac{4}{5}", true},
    {"137.5", "137 \\frac{1}{2}", true},
    {"-1.5", "-1\\frac12", true},
    {"90", "90^\\circ", true},
    {"90°", "90^{\\circ}", true},
    {"90 degrees", "90^\\circ", true},
    {"90^\\circ", "90", true},
    {"10", "10\\%", true},
    {"18.9", "\\$18.90", true},
    {"32,348", "\\$32,\\!348", true},
    {"11111111100", "11,\\! 111,\\! 111,\\! 100", true},
    {"58500", "58,500", true},
    {"15", "15\\mbox{ cm}^2", true},
    {"15\\,\\mathrm{m}/\\mathrm{s}^{2}", "15", true},
    {"\\frac{270}{7}", "\\frac{270}7\\text{ degrees}", true},
    {"6.72 \\times 10^{-5}", ".0000672", true},
    {"1e3", "1000", true},
    {"\\sqrt{12}", "2\\sqrt3", true},
    {"2√5", "2 \\sqrt{5}", true},
    {"sqrt(20)", "2 \\sqrt{5}", true},
    {"\\frac{1}{\\sqrt{3}}", "\\frac{\\sqrt{3}}{3}", true},
    {"-\\sqrt[3]{2}", "\\sqrt[3]{-2}", true},
    {"\\sqrt{-4}", "2i", true},
    {"11(1+\\sqrt5)", "11 \\sqrt{5} + 11", true},
    {"π/2", "\\frac{\\pi}{2}", true},
    {"1024", "2^{10}", true},
    {"10", "\\binom{5}{2}", true},
    {"120", "5!", true},
    {"7i - 2", "-2 + 7i", true},
    {"(b+2)(a+5)", "ab + 2a + 5b + 10", true},
    {"x^{2}-1", "(x-1)(x+1)", true},
    {"a_{12} + \\theta", "\\theta + a_{12}", true},
    {"\\frac{\\cos x}{\\sin x}", "\\cot x", true},
    {"2\\sin x \\cos x", "\\sin 2x", true},
    {"1 - \\cos^2 x", "\\sin^2(x)", true},
    {"2\\log_2 3", "\\log_{2} 9", true},
    {"x = 5", "5", true},
    {"5", "x=5", true},
    {"3 + 2x = y", "y = 2x + 3", true},
    {"5x - 7y = -4", "5x - 7y + 4 = 0", true},
    {"(1.5, -13)", "\\left( \\frac{3}{2}, -13 \\right)", true},
    {"(2.0,100)", "(2, 100)", true},
    {"[-2, 7]", "x \\in [-2,7]", true},
    {"(3,+\\infty) \\cup (-∞,2)", "(-\\infty, 2) \\cup (3, \\infty)", true},
    {"1, -2", "-2,1", true},
    {"x = 1 \\text{ or } x = -2", "-2,1", true},
    {"3, 7, and 5", "\\{3, 5, 7\\}", true},
    {"1-\\sqrt{19}, 1+\\sqrt{19}", "1 \\pm \\sqrt{19}", true},
    {"-2, 1+\\sqrt5, 1-\\sqrt5", "\\{1\\pm\\sqrt{5},-2\\}", true},
    {"-3, 3", "\\pm 3", true},
    {"\\begin{bmatrix} 0.2 \\\\ -\\frac{18}{5} \\end{bmatrix}",
     "\\begin{pmatrix} 1/5 \\\\ -18/5 \\end{pmatrix}", true},
    {"x \\leq 3", "x \\le 3", true},
    {"C", "\\text{(C)}", true},
    {"\\textbf{(C)}", "C", true},
    {"\\text{East}", "east", true},
    {"4210_5", "4210_{5}", true},
    {"52", "52_8", true},
    {"4:30 p.m", "4:30 \\text{ p.m}", true},
    {"48 + 24", "72", false},
    {"2^{10}", "1024", false},
    {"1+\\sqrt2^{-200}", "1", false},
    {"\\pi\\mathrm{i}\\cdot\\mathbf{x}", "i x \\pi", true},
    {"12 \\cdot 6", "72", false},
    {"x = 2 + 3", "x = 5", false},
    {"\\frac{8}{5}", "1\\frac{4}{5}", false},
    {"\\frac{4}{5}", "1\\frac{4}{5}", false},
    {"3.1416", "\\pi", false},
    {"2^{100} + 1", "2^{100}", false},
    {"10^{11} + 1", "10^{11}", false},
    {"2 3", "2 \\cdot 3", false},
    {"5 \\text{ or } 6", "5", false},
    {"5 \\text{ or 6}", "5", false},
    {"5, 5", "5", false},
    {"5", "5, 6", false},
    {"5, 5", "5, 6", false},
    {"3", "\\pm 3", false},
    {"1 + \\sqrt2", "1 \\pm \\sqrt2", false},
    {"(4, 2)", "(2, 4)", false},
    {"(3, 4)", "(3, 4]", false},
    {"(1, 2)", "(1, 2, 3)", false},
    {"(1,000)", "(1, 1000)", false},
    {"y = 5", "x = 5", false},
    {"0 = 0", "x = x", false},
    {"x < 3", "x \\le 3", false},
    {"-\\infty", "\\infty", false},
    {"\\frac{1}{0}", "\\frac{2}{0}", false},
    {"2k", "2", false},
    {"2", "2k", false},
    {"2r", "2R", false},
    {"seat", "east", false},
    {"\\text{(B)}", "\\text{(C)}", false},
    {"52_9", "52_8", false},
    {"\\csc x", "\\sin^{-1} x", false},
    {"\\ln 2", "\\log 2", false},
    {"4:30 \\text{ a.m.}", "4:30 \\text{ p.m.}", false},
    {"2", "2\\mathrm{i}", false},
    {"\\begin{pmatrix} 1 & 2 \\end{pmatrix}", "\\begin{pmatrix} 1 \\\\ 2 \\end{pmatrix}", false},
    {"\\left(\\frac{5}{11}\\right)", "\\frac{5}{11}", true},
    {"(3, 8)", "(p,q)=(3,8)", true},
    {"q=8, p=3", "(p,q)=(3,8)", true},
    {"q=3, p=8", "(3,8)", false},
    {"(q,p)=(3,8)", "(p,q)=(3,8)", false},
    {"8, 3", "p=3, q=8", false},
    {"8, 3", "x_1=3, x_2=8", true},
    {"h(s)=5s-2", "5s-2", true},
    {"\\angle A=30^\\circ", "30", true},
    {"S_{\\triangle ABC}=6", "6", true},
    {"m+n=17", "17", true},
    {"x = 2 + 3 = 5", "5", true},
    {"x^2+2y=5", "5", false},
    {"0", "a+3z=0", false},
    {"x=4 \\quad x=5", "5", false},
    {"\\approx 42", "42", true},
    {"\\text{Total: } 42", "42", true},
    {"\\text{not } 42", "42", false},
    {"71 = 72", "72", false},
    {"\\frac{50}{9} \\approx 5.56", "5.56", true},
    {"\\frac{50}{9} \\approx 5.56", "50/9", true},
    {"71 \\approx 72", "72", false},
    {"4x-2y=-2", "y=2x+1", true},
    {"2x=10", "x=5", false},
    {"5=x", "x=5", true},
    {"6 ≥ t", "t \\le 6", true},
    {"7>x\\ge2", "2\\le x<7", true},
    {"2y > 4x", "2x - y < 0", true},
    {"2y < 4x", "2x - y < 0", false},
    {"2x<6", "x<3", false},
    {"x\\ne 3", "3", false},
    {"(-\\infty,3)", "x<3", true},
    {"(-\\infty,3]", "x<3", false},
    {"y \\in (-\\infty,3)", "x<3", false},
    {"1<x<2", "(1,2)", false},
    {"(-\\infty,1)\\cup(2,\\infty)", "x<1 \\text{ or } x>2", true},
    {"\\{x \\mid x>1\\}", "x>1", true},
    {"x=1,x=2", "x\\in\\{1,2\\}", true},
    {"x=\\pm3", "3;-3", true},
    {"2, 3", "2, 2, 3", false},
    {"2, 3, 4", "2, 3", false},
    {"(1,234)", "1234", false},
    {"41, 250", "41250", false},
    {"4,5", "4.5", false},
    {"1 2", "12", false},
    {"|3-y|", "|y-3|", true},
    {"\\sqrt{x^2}", "|x|", true},
    {"x+50", "|x+50|", false},
    {"50-x", "|x-50|", false},
    {"x-y", "|x-y|", false},
    {"9^{1012}", "3^{2024}", true},
    {"9^{1012}+1", "3^{2024}", false},
    {"2024\\cdot 2023!", "2024!", true},
    {"1267650600228229401496703205376", "2^{100}", true},
    {"1267650600228229401496703205377", "2^{100}", false},
    {"2^{100}", "1267650600228229401496703205376", true},
    {"10^{20}\\sqrt2+1", "10^{20}\\sqrt2", false},
    {"9.11\\times10^{-31}\\,\\mathrm{kg}", "9.11e-31", true},
    {"9.11\\times10^{-32}", "9.11e-31", false},
    {"0", "1e-400", false},
    {"2 × 10³⁰", "2e+30", true},
    {"\\sqrt{11}", "3.3166247903554", true},
    {"0.3", "0.30000000000000004", true},
    {"0.666667", "2/3", true},
    {"0.666668", "2/3", false},
    {"0.000001", "0.0000012", false},
    {"0.1\\overline{6}", "1/6", true},
    {"2½", "2.5", true},
    {"3:4", "\\frac34", true},
    {"6:30", "3:15", false},
    {"25\\%", "0.25", true},
    {"0.25", "25\\%", true},
    {"0.25\\%", "0.25", false},
    {"25", "0.25", false},
    {"1.5 \\text{ million}", "1500000", true},
    {"5 million", "5", false},
    {"5", "5 million", true},
    {"5 \\text{ hundred thousand}", "500", false},
    {"5 \\text{ hundred thousand}", "500000", true},
    {"1 + \\lfloor n/2 \\rfloor", "\\left\\lfloor\\frac{n}{2}\\right\\rfloor+1", true},
    {"\\lfloor n/3 \\rfloor", "\\lfloor n/2 \\rfloor", false},
    {"\\lceil n/2 \\rceil", "\\lfloor n/2 \\rfloor", false},
    {"\\frac{k^2\\hbar^2}{2\\eta}", "\\frac{\\hbar^2 k^2}{2\\eta}", true},
    {"\\Delta x", "\\delta x", false},
    {"{1 \\over 2}", "0.5", true},
    {"\\color{red}{12}", "12", true},
    {"12^{\\text{th}}", "12", true},
    {"4.7 \\, \\Omega", "4.7", true},
    {"\\frac{\\frac12}x", "1/(2x)", true},
    {"f(x) = 2x \\text{ for all } x \\in \\mathbb{R}", "f(x)=2 x", true},
    {"2 \\text{ for all } n \\text{ even}, 3", "2", false},
    {"\\text{C. Paris}", "C", true},
    {"(H) 42", "H", true},
    {"(C), (H)", "C", false},
    {"5 million", "5 billion", false},
    {"5 squared", "5", false},
    {"2 x", "2", false},
    {"2 abc", "2", false},
    {"2\\sqrt3 cm", "2\\sqrt3", true},
    {"125", "125 miles", true},
    {"\\frac{n(n-1)}{2}", "\\binom{n}{2}", true},
    {"x**2+1", "x^2+1", true},
    {"ba", "ab", true},
    {"\\textbf{(C)}\\ 12", "C", true},
    {"\\textbf{(C)}\\ 12", "12", true},
    {"C", "\\textbf{(C)}\\ 12", true},
    {"(C) (D)", "C", false},
    {"\\frac{1}{5}", "\\\\frac{2}{10}", true},
    {"\\left[\\begin{array}{c} 1 \\\\ 2 \\\\ \\end{array}\\right]",
     "\\begin{pmatrix} 1 \\\\ 2 \\end{pmatrix}", true},
};

START_TEST(latex_compares_by_meaning) {
    char *completion = string_format("So it is $\\boxed{%s}$.", latex_cases[_i].given);
    ck_assert_msg(score_of((RewardSpec){REWARD_MATH}, completion, latex_cases[_i].expected) ==
                      latex_cases[_i].same,
                  "%s against %s", completion, latex_cases[_i].expected);
    free(completion);
}

int main(void) {
    TCase *tests = tcase_create("math");
    tcase_add_loop_test(tests, math_compares_final_answers, 0, LENGTH(math_cases));
    tcase_add_loop_test(tests, latex_compares_by_meaning, 0, LENGTH(latex_cases));
    tcase_add_test(tests, an_answer_lies_within_any_text_and_equals_itself);
    return suite_run("math", tests);
}
