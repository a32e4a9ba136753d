"""Programs that size themselves by the machine, and a database."""

HOLD = """
import java.util.ArrayList;

public class Hold {
    static volatile byte[] garbage;

    public static void main(String[] arguments) {
        var held = new ArrayList<byte[]>();
        for (int i = 0; i < 2000; i++) held.add(new byte[100_000]);
        for (int i = 0; i < 30_000; i++) garbage = new byte[100_000];
        Runtime runtime = Runtime.getRuntime();
        System.out.println(held.size() + " " + runtime.availableProcessors() + " "
                           + (runtime.maxMemory() >> 20));
    }
}
"""
# Each job notes how many run beside it.
MAKEFILE = """
all: $(patsubst %.c,%.o,$(wildcard *.c))
\tcc -o program $^
%.o: %.c
\ttouch $@.busy; cc -c $<; sleep .5; ls *.busy | wc -l >>jobs; rm $@.busy
"""
POSTGRES = "sudo -u postgres $(echo /usr/lib/postgresql/*/bin)"


def test_a_jvm_holds_200_mb_in_1_gib(create):
    sandbox = create(vcpus=1, memory=1024)
    sandbox.write("Hold.java", HOLD)
    held, processors, heap = map(int, sandbox.sh("javac Hold.java; java Hold").split())
    assert (held, processors) == (2000, 1) and 200 < heap <= 256


def test_make_runs_as_many_jobs_as_the_sandbox_has_processors(create):
    for vcpus in (1, 2):
        sandbox = create(vcpus=vcpus, memory=1024)
        sandbox.write("Makefile", MAKEFILE)
        sandbox.sh("""for i in 1 2 3 4 5; do echo "int f$i(void) { return $i; }" >$i.c; done
                      echo 'int f5(void); int main(void) { return f5() - 5; }' >main.c""")
        assert sandbox.sh("make -s -j$(nproc); ./program; sort jobs | tail -1") == f"{vcpus}\n"


def test_postgresql_finds_its_directory_in_run_and_shuts_down_cleanly(create):
    sandbox = create(
        start=f"{POSTGRES}/postgres -D /etc/postgresql/*/main", ready="pg_isready",
        readyTimeout=240_000, stopGracePeriod=60_000)
    query = "cd /; sudo -u postgres psql -Atqc"
    sandbox.sh(f"{query} 'CREATE UNLOGGED TABLE t AS SELECT 42'")
    sandbox.stop()
    # A crash would have emptied an unlogged table.
    assert sandbox.resume().sh(f"{query} 'SELECT * FROM t'") == "42\n"
    assert sandbox.sh("stat -c '%a %U' /run/postgresql") == "2775 postgres\n"
