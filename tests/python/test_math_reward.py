"""What reaches the built-in `math` reward of a row and of its prompt."""

from user_code import outcomes, score


def test_a_list_column_holds_the_answer(baton, tmp_path):
    rows = [
        {"prompt": "Q", "answer": answer, "completion": r"\boxed{0.25}"}
        for answer in ([r"$\frac14$"], [0.25], ["0.25", "3"])
    ]
    assert outcomes(score(baton, tmp_path, ["math"], rows)) == [1, 1, 0]


def test_a_message_is_a_reply_though_the_prompt_opened_the_reasoning(baton, tmp_path):
    message = {"role": "assistant", "reasoning_content": r"\boxed{12}?", "content": r"\boxed{11}"}
    rows = [
        {"prompt": "Q<think>\n", "answer": "11", "completion": each} for each in ([message], r"\boxed{11}")
    ]
    assert outcomes(score(baton, tmp_path, ["math"], rows)) == [1, 0]
