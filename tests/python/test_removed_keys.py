"""A key that a release has removed stops no job, and is not stored again."""

from jobs import write_small_job


def test_a_removed_key_gets_its_upgrade_step_and_changes_nothing(baton, tmp_path):
    job = write_small_job(tmp_path, steps=2)
    plain = baton.run(job, tmp_path / "plain")
    old = baton.run(job, tmp_path / "old", "trainer.reuse=false")
    assert "trainer.reuse has been removed; delete it" in old.messages and "reuse" not in plain.messages
    old.assert_same_results(plain)


def test_a_stored_job_with_a_removed_key_is_migrated(baton, tmp_path):
    job = write_small_job(tmp_path, steps=2)
    unbroken = baton.run(job, tmp_path / "unbroken")
    stored = baton.run(job, tmp_path / "run", "steps=1").folder / "job.yaml"
    stored.write_text(stored.read_text().replace("\ntrainer:\n", "\ntrainer:\n  reuse: true\n"))
    assert "reuse" in stored.read_text()
    baton.run(stored, tmp_path / "run", "steps=2").assert_same_results(unbroken)
    assert "reuse" not in stored.read_text()


def test_plan_prints_the_upgrade_step(baton, tmp_path):
    messages = baton.call("plan", write_small_job(tmp_path), "trainer.recompute_layers=1")[1]
    assert "trainer.recompute_layers has been removed; give its number to trainer.recompute" in messages
