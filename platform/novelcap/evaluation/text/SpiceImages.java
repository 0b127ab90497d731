import edu.anu.spice.SpiceArguments;
import edu.anu.spice.SpiceScorer;
import java.lang.reflect.Constructor;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Runs SPICE's own scorer on args[0], and writes each image's scores to args[1]. The other arguments are SPICE's.
 * The jar's -out writes the same JSON, but indents it with the JavaScript engine that Java 15 removed.
 */
public class SpiceImages {
    public static void main(String[] args) throws Exception {
        String[] options = java.util.Arrays.copyOfRange(args, 1, args.length);
        options[0] = args[0];
        Constructor<SpiceArguments> arguments = SpiceArguments.class.getDeclaredConstructor(String[].class);
        Constructor<SpiceScorer> create = SpiceScorer.class.getDeclaredConstructor();
        arguments.setAccessible(true);
        create.setAccessible(true);
        SpiceScorer scorer = create.newInstance();
        scorer.scoreBatch(arguments.newInstance((Object) options));
        Files.writeString(Paths.get(args[1]), scorer.stats.toJSONString());
    }
}
