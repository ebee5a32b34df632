// The Python that starts a program inside the sandbox. It sets the limits there, since only there does the
// count of processes start from nothing.
//
// Its arguments are the CPU seconds, the bytes of memory, the processes (0: any) and the user to become (0:
// none). CHANNEL_REQUEST holds the program's kind, a token, the tests and the source, parted by NULs. It
// writes RUNNER_STARTED to CHANNEL_REPORT, and then the token if the tests reach their end. Tests in the
// style of pytest or unittest only define things, so it calls those.
#pragma once

#define RUNNER_STARTED "started "

static const char RUNNER[] =
    "def run():\n"
    "    import _ast, os, resource, sys\n"
    "    cpu, memory, processes, user = map(int, sys.argv[1:])\n"
    "    with open(3, 'rb') as request:\n"
    "        kind, token, tests, source = request.read().decode(errors='replace').split('\\0', 3)\n"
    "    if user:\n"
    "        os.setgroups([])\n"
    "        os.setgid(user)\n"
    "        os.setuid(user)\n"
    "    limits = {'CPU': cpu + 1, 'AS': memory, 'FSIZE': memory, 'NOFILE': 256, 'CORE': 0}\n"
    "    for name, most in {**limits, **({'NPROC': processes} if processes else {})}.items():\n"
    "        key = getattr(resource, 'RLIMIT_' + name)\n"
    "        given = resource.getrlimit(key)[1]\n"
    "        most = most if given < 0 else min(most, given)\n"
    "        resource.setrlimit(key, (most - (name == 'CPU'), most))\n"
    "    sys.argv[:] = ['program.py']\n"
    "    module = type(sys)('solution' if kind == 'tested' else '__main__')\n"
    "    sys.modules[module.__name__] = module\n"
    "    execute, write, leave, names = exec, os.write, os._exit, vars(module)\n"
    "    write(4, b'started ')\n"
    "    if kind == 'script':\n"
    "        return execute(compile(source, 'program.py', 'exec'), names)\n"
    "    if kind == 'tested':\n"
    "        tests = compile(tests, 'tests.py', 'exec')\n"
    "        execute(compile(source, 'program.py', 'exec'), names)\n"
    "        execute(tests, names)\n"
    "        for name in tests.co_names:\n"
    "            test = names.get(name)\n"
    "            if isinstance(test, type) and hasattr(test, 'assertEqual') and test.__module__ == "
    "'solution':\n"
    "                sys.modules['unittest'].defaultTestLoader.loadTestsFromTestCase(test).debug()\n"
    "            elif isinstance(test, type) and name.startswith('Test'):\n"
    "                [getattr(test(), method)() for method in vars(test) if method.startswith('test')]\n"
    "            elif name.startswith('test') and getattr(test, '__code__', run.__code__).co_filename == "
    "'tests.py':\n"
    "                test()\n"
    "        write(4, token.encode())\n"
    "        leave(0)\n"
    "    try:\n"
    "        tree = compile(source, 'program.py', 'exec', _ast.PyCF_ONLY_AST)\n"
    "        last = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], _ast.Expr) else []\n"
    "        execute(compile(tree, 'program.py', 'exec'), names)\n"
    "        execute(compile(_ast.Interactive(last), 'program.py', 'single'), names)\n"
    "    except Exception as failure:\n"
    "        import linecache, traceback\n"
    "        linecache.cache['program.py'] = (0, None, source.splitlines(True), 'program.py')\n"
    "        traceback.print_exception(type(failure), failure, failure.__traceback__.tb_next)\n"
    "        sys.exit(1)\n"
    "run()\n";
