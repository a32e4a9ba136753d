def test_a_change_goes_from_one_repository_to_another(box):
    git, work, copy, origin = box.git, "/tmp/work", "/tmp/copy", "/tmp/origin"
    git.configure_user("Ada", "ada@one.test")
    git.set_config("pull.rebase", "true")
    assert (git.get_config("user.name"), git.get_config("pull.rebase")) == ("Ada", "true")
    git.init(origin, bare=True, initial_branch="main")
    git.clone(origin, copy)
    git.init(work, initial_branch="main")
    git.remote_add(work, "origin", origin)
    assert git.remote_get(work, "origin") == origin

    box.files.write(f"{work}/a", "first")
    git.add(work)
    git.commit(work, "Add a")
    git.push(work, "origin", "main")
    git.pull(copy, "origin", "main")
    assert box.files.read(f"{copy}/a") == "first"

    git.create_branch(work, "side")
    box.files.write(f"{work}/a", "second")
    git.add(work)
    git.reset(work)
    status = git.status(work)
    assert (status.current_branch, status.unstaged_count, status.staged_count) == ("side", 1, 0)
    git.restore(work, ["a"])
    assert box.files.read(f"{work}/a") == "first"
    git.checkout_branch(work, "main")
    git.delete_branch(work, "side")
    assert git.branches(work).branches == ["main"]

    git.dangerously_authenticate("ada", "word", host="one.test")
    assert box.files.read(".git-credentials") == "https://ada:word@one.test\n"
