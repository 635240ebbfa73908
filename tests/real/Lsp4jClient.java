import com.google.gson.Gson;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.*;
import org.eclipse.lsp4j.*;
import org.eclipse.lsp4j.jsonrpc.json.MessageJsonHandler;
import org.eclipse.lsp4j.launch.LSPLauncher;
import org.eclipse.lsp4j.services.LanguageClient;

/**
 * Acts as a JetBrains user would, with the capabilities of LSP4IJ that matter here, and prints each thing
 * that it sees as a line of JSON. Arguments: the folder's URI, a rule file's URI, then the server's command.
 */
public class Lsp4jClient implements LanguageClient {
    private static final Gson GSON = new MessageJsonHandler(Map.of()).getGson();

    private final BlockingQueue<PublishDiagnosticsParams> diagnostics = new LinkedBlockingQueue<>();
    private final BlockingQueue<MessageParams> messages = new LinkedBlockingQueue<>();
    private final Semaphore lensRefreshes = new Semaphore(0);
    private volatile boolean dismissQuestions = true;

    public static void main(String[] args) throws Exception {
        var command = List.of(args).subList(2, args.length);
        var process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        var threads = Executors.newCachedThreadPool();
        try {
            new Lsp4jClient().run(process, threads, args[0], args[1]);
        } finally {
            threads.shutdownNow();
            process.destroy();
        }
    }

    private void run(Process process, ExecutorService threads, String folder, String file) throws Exception {
        var launcher = LSPLauncher.createClientLauncher(
                this, process.getInputStream(), process.getOutputStream(), threads, consumer -> consumer);
        launcher.startListening();
        var server = launcher.getRemoteProxy();
        var documents = server.getTextDocumentService();

        var initialize = new InitializeParams();
        initialize.setCapabilities(capabilities());
        initialize.setWorkspaceFolders(List.of(new WorkspaceFolder(folder, "project")));
        var offered = server.initialize(initialize).get().getCapabilities();
        server.initialized(new InitializedParams());
        var text = Files.readString(Path.of(URI.create(file)));
        documents.didOpen(new DidOpenTextDocumentParams(new TextDocumentItem(file, "markdown", 1, text)));
        var document = new TextDocumentIdentifier(file);
        documents.codeLens(new CodeLensParams(document)).get();
        print("capabilities", offered);

        var published = diagnostics.take();
        print("diagnostics", published);
        lensRefreshes.acquire();
        var lens = documents.codeLens(new CodeLensParams(document)).get().get(0);
        print("lens", lens);
        var context = new CodeActionContext(published.getDiagnostics());
        print("actions", documents.codeAction(new CodeActionParams(document, lens.getRange(), context)).get());

        var click = new ExecuteCommandParams(lens.getCommand().getCommand(), lens.getCommand().getArguments());
        server.getWorkspaceService().executeCommand(click).get();
        print("dismissed", true);
        System.in.read();
        dismissQuestions = false;
        server.getWorkspaceService().executeCommand(click).get();
        print("diagnostics", diagnostics.take());
        print("message", messages.take());

        server.shutdown().get();
        server.exit();
        print("exit", process.waitFor());
    }

    private static ClientCapabilities capabilities() {
        var workspace = new WorkspaceClientCapabilities();
        workspace.setWorkspaceFolders(true);
        workspace.setCodeLens(new CodeLensWorkspaceCapabilities(true));
        var kinds = new CodeActionKindCapabilities(List.of(CodeActionKind.QuickFix));
        var text = new TextDocumentClientCapabilities();
        text.setCodeAction(new CodeActionCapabilities(new CodeActionLiteralSupportCapabilities(kinds), true));
        text.setCodeLens(new CodeLensCapabilities(true));
        var window = new WindowClientCapabilities();
        window.setShowMessage(new WindowShowMessageRequestCapabilities());
        return new ClientCapabilities(workspace, text, window, null);
    }

    private static void print(String what, Object value) {
        System.out.println(GSON.toJson(Map.of(what, value)));
    }

    @Override
    public CompletableFuture<MessageActionItem> showMessageRequest(ShowMessageRequestParams question) {
        var answer = new CompletableFuture<MessageActionItem>();
        if (dismissQuestions) {
            answer.cancel(true); // as LSP4IJ does when its balloon is closed
        } else {
            print("question", question);
            answer.complete(question.getActions().get(0));
        }
        return answer;
    }

    @Override
    public void publishDiagnostics(PublishDiagnosticsParams params) {
        diagnostics.add(params);
    }

    @Override
    public void showMessage(MessageParams params) {
        messages.add(params);
    }

    @Override
    public CompletableFuture<Void> refreshCodeLenses() {
        lensRefreshes.release();
        return CompletableFuture.completedFuture(null);
    }

    @Override
    public void logMessage(MessageParams params) {}

    @Override
    public void telemetryEvent(Object event) {}
}
